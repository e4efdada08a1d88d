//! The providers that can be faked, and where each one listens.

use crate::Dialect::{self, Anthropic, Bedrock, Cohere, Gemini, OpenAiChat, OpenAiResponses};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Anthropic,
    OpenAiResponses,
    OpenAiChat,
    Gemini,
    Bedrock,
    Cohere,
    Mistral,
    DeepSeek,
    Groq,
    Xai,
    OpenRouter,
    Together,
    Fireworks,
    Perplexity,
    Azure,
    VertexGemini,
    VertexClaude,
    Ollama,
    Vllm,
    LlamaCpp,
    /// Any other Chat Completions server: only the rules that they all share, and no key.
    Compatible,
}

struct Facts {
    name: &'static str,
    base_path: &'static str,
    /// The first is the usual one.
    dialects: &'static [Dialect],
    model: &'static str,
    key_variable: &'static str,
}

const CHAT: &[Dialect] = &[OpenAiChat];
const CHAT_OR_RESPONSES: &[Dialect] = &[OpenAiChat, OpenAiResponses];
const RESPONSES_OR_CHAT: &[Dialect] = &[OpenAiResponses, OpenAiChat];
const VERTEX_PATH: &str = "/v1/projects/test-project/locations/global";

impl Host {
    /// One host for each of the six dialects.
    pub const DIALECTS: [Self; 6] =
        [Self::Anthropic, Self::OpenAiResponses, Self::OpenAiChat, Self::Gemini, Self::Bedrock, Self::Cohere];

    #[rustfmt::skip]
    pub const ALL: [Self; 21] = [
        Self::Anthropic, Self::OpenAiResponses, Self::OpenAiChat, Self::Gemini, Self::Bedrock, Self::Cohere,
        Self::Mistral, Self::DeepSeek, Self::Groq, Self::Xai, Self::OpenRouter, Self::Together, Self::Fireworks,
        Self::Perplexity, Self::Azure, Self::VertexGemini, Self::VertexClaude, Self::Ollama, Self::Vllm,
        Self::LlamaCpp, Self::Compatible,
    ];

    #[rustfmt::skip]
    fn facts(self) -> Facts {
        let row = |name, base_path, dialects, model, key_variable| Facts { name, base_path, dialects, model, key_variable };
        match self {
            Self::Anthropic => row("anthropic", "/v1", &[Anthropic][..], "claude-sonnet-5", "ANTHROPIC_API_KEY"),
            Self::OpenAiResponses => row("openai", "/v1", RESPONSES_OR_CHAT, "gpt-5.5", "OPENAI_API_KEY"),
            Self::OpenAiChat => row("openai-chat", "/v1", CHAT, "gpt-5.4", ""),
            Self::Gemini => row("google", "/v1beta", &[Gemini], "gemini-3.8-flash", "GEMINI_API_KEY"),
            Self::Bedrock => row("bedrock", "", &[Bedrock], "global.anthropic.claude-sonnet-5", "AWS_BEARER_TOKEN_BEDROCK"),
            Self::Cohere => row("cohere", "/v2", &[Cohere], "command-a-03-2025", "COHERE_API_KEY"),
            Self::Mistral => row("mistral", "/v1", CHAT, "mistral-large-latest", "MISTRAL_API_KEY"),
            Self::DeepSeek => row("deepseek", "", CHAT_OR_RESPONSES, "deepseek-v4-pro", "DEEPSEEK_API_KEY"),
            Self::Groq => row("groq", "/openai/v1", CHAT, "openai/gpt-oss-120b", "GROQ_API_KEY"),
            Self::Xai => row("xai", "/v1", RESPONSES_OR_CHAT, "grok-4.7", "XAI_API_KEY"),
            Self::OpenRouter => row("openrouter", "/api/v1", &[OpenAiChat, OpenAiResponses, Anthropic], "openai/gpt-5.4", "OPENROUTER_API_KEY"),
            Self::Together => row("together", "/v1", CHAT, "openai/gpt-oss-120b", "TOGETHER_API_KEY"),
            Self::Fireworks => row("fireworks", "/inference/v1", CHAT, "accounts/fireworks/models/gpt-oss-120b", "FIREWORKS_API_KEY"),
            Self::Perplexity => row("perplexity", "/v1", &[OpenAiResponses], "perplexity/sonar", "PERPLEXITY_API_KEY"),
            Self::Azure => row("azure", "/openai/v1", CHAT_OR_RESPONSES, "gpt-5.5", "AZURE_OPENAI_API_KEY"),
            Self::VertexGemini => row("vertex", "/publishers/google", &[Gemini, Anthropic], "gemini-3.8-flash", ""),
            Self::VertexClaude => row("vertex-claude", "/publishers/anthropic", &[Anthropic, Gemini], "claude-sonnet-5", ""),
            Self::Ollama => row("ollama", "/v1", CHAT_OR_RESPONSES, "qwen3", ""),
            Self::Vllm => row("vllm", "/v1", CHAT_OR_RESPONSES, "qwen3", ""),
            Self::LlamaCpp => row("llamacpp", "/v1", CHAT_OR_RESPONSES, "qwen3", ""),
            Self::Compatible => row("compatible", "/v1", CHAT, "small", ""),
        }
    }

    /// The name that the `fake-provider` command takes.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The provider's name in a gateway's config.
    pub fn provider(self) -> &'static str {
        if self.is_vertex() { "vertex" } else { self.name() }
    }

    pub fn dialect(self) -> Dialect {
        self.facts().dialects[0]
    }

    /// A current model of this host, as the host names it.
    pub fn model(self) -> &'static str {
        self.facts().model
    }

    pub(crate) fn presets() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|host| !matches!(host, Self::OpenAiChat | Self::Compatible))
    }

    pub(crate) fn key_variable(self) -> Option<&'static str> {
        Some(self.facts().key_variable).filter(|variable| !variable.is_empty())
    }

    pub(crate) fn base_path(self) -> String {
        format!("{}{}", if self.is_vertex() { VERTEX_PATH } else { "" }, self.facts().base_path)
    }

    pub(crate) fn is_vertex(self) -> bool {
        matches!(self, Self::VertexGemini | Self::VertexClaude)
    }

    /// The dialect served at this path, if any.
    pub(crate) fn route(self, path: &str) -> Option<Dialect> {
        let rest = path.strip_prefix(if self.is_vertex() { VERTEX_PATH } else { self.facts().base_path })?;
        let action = |prefix: &str, actions: [&str; 2]| {
            rest.starts_with(prefix) && actions.iter().any(|action| rest.ends_with(action))
        };
        let generate = [":generateContent", ":streamGenerateContent"];
        self.facts().dialects.iter().copied().find(|dialect| match dialect {
            Anthropic if self.is_vertex() => {
                action("/publishers/anthropic/models/", [":rawPredict", ":streamRawPredict"])
            }
            Gemini if self.is_vertex() => action("/publishers/google/models/", generate),
            OpenAiResponses if self == Self::Perplexity => rest == "/agent",
            Anthropic => rest == "/messages",
            OpenAiChat => rest == "/chat/completions",
            OpenAiResponses => rest == "/responses",
            Gemini => action("/models/", generate),
            Bedrock => action("/model/", ["/converse", "/converse-stream"]),
            Cohere => rest == "/chat",
        })
    }
}
