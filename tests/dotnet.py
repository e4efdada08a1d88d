"""Builds the .NET client, its tests and the C# example, once for all the tests that need them."""

import functools
import os
import shutil
import subprocess

import pytest
from harness import ROOT

SOLUTION = ROOT / "clients/dotnet"
ENVIRONMENT = {
    **os.environ,
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
    "DOTNET_NOLOGO": "1",
    # Profiling for a faster second run only slows a compiler that runs once.
    "DOTNET_TieredPGO": "0",
    # The machine may lack ICU.
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}


def sdk(*arguments):
    """Runs a command of the SDK that leaves no build server behind."""
    command = ["nice", "dotnet", *arguments, "--configuration", "Release", "--disable-build-servers", "-maxcpucount:1"]
    done = subprocess.run(
        command, check=False, cwd=SOLUTION, env=ENVIRONMENT, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr


@functools.cache
def build():
    """Warnings are errors and the analyzers run, so this is the linter too."""
    if not shutil.which("dotnet"):
        pytest.skip("the .NET SDK is not installed")
    sdk("build")


def program(name):
    """The command that runs a project of the solution."""
    build()
    return ["nice", "dotnet", ROOT / f"target/dotnet/bin/{name}/release/{name}.dll"]
