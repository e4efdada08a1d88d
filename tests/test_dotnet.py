"""The .NET client, against the real gateway. Its tests are the program in clients/dotnet/Toolgate.Client.Tests."""

import subprocess
import zipfile

import dotnet
from harness import MODELS

DEFINITIONS = {
    "origins": ["127.0.0.1"],
    "tools": [
        {"name": "stock", "webUrl": "/tools/stock?shop=[[shop]]"},
        {"name": "price", "webUrl": "/tools/price", "callbackTokenHeader": "X-Other-Token"},
        {"name": "refund", "webUrl": "/tools/refund", "method": "POST", "approval": "caller"},
        {"name": "export", "webUrl": "/tools/export", "method": "POST", "async": True},
    ],
    "flows": [
        {
            "name": "restock",
            "templates": [
                {"name": "main", "model": "builtin/probe", "template": "Restock [[shop]].", "tools": ["stock", "price"]}
            ],
        }
    ],
}


def test_the_clients_own_tests_pass(gateway, tmp_path):
    command = dotnet.program("Toolgate.Client.Tests")
    gateway.api("POST", "/definitions", DEFINITIONS)
    settings = {
        "Ai__Gateway__BaseUrl": gateway.url,
        "Ai__Gateway__ApiKey": gateway.api("POST", "/keys", {"name": "app", "role": "run"})["key"],
        "Models": ",".join(MODELS.values()),
    }
    environment = dotnet.ENVIRONMENT | settings
    done = subprocess.run(
        command, check=False, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and done.stdout.startswith("ok "), done.stdout + done.stderr


def test_it_packs_and_depends_on_no_package(tmp_path):
    dotnet.build()
    dotnet.sdk("pack", "Toolgate.Client", "--no-build", "--output", tmp_path)
    (package,) = tmp_path.glob("*.nupkg")
    with zipfile.ZipFile(package) as files:
        assert "lib/net10.0/Toolgate.Client.dll" in files.namelist()
        assert b"<dependency " not in files.read("Toolgate.Client.nuspec")
