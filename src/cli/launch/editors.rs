//! The settings to paste into editors and other clients that claw does not start. All of them use chat completions.

use serde_json::json;

use super::backend::{Backend, Paste, quoted};

pub fn cline(backend: &Backend) -> Paste {
    let provider = json!({
        "provider": "openai-compatible", "baseUrl": backend.openai_url(), "apiKey": backend.key,
        "model": backend.model, "contextWindow": backend.window, "maxTokens": backend.reply_tokens(),
    });
    let now = jiff::Timestamp::now().to_string();
    let entry = json!({"settings": provider, "updatedAt": now, "tokenSource": "manual"});
    let file =
        json!({"version": 1, "lastUsedProvider": "openai-compatible", "providers": {"openai-compatible": entry}});
    Paste {
        instruction:
            "Add this to ~/.cline/data/settings/providers.json, or enter its values in Cline's settings under \
                      \"OpenAI Compatible\":"
                .into(),
        text: format!("{file:#}\n"),
    }
}

pub fn continue_dev(backend: &Backend) -> Paste {
    let model = quoted(&backend.model);
    let lines = [
        "name: claw".to_owned(),
        "version: 1.0.0".into(),
        "schema: v1".into(),
        "models:".into(),
        format!("  - name: {model}"),
        "    provider: openai".into(),
        format!("    model: {model}"),
        format!("    apiBase: {}", quoted(&backend.openai_url())),
        format!("    apiKey: {}", quoted(&backend.key)),
        "    roles: [chat, edit, apply]".into(),
        "    capabilities: [tool_use]".into(),
        "    defaultCompletionOptions:".into(),
        format!("      contextLength: {}", backend.window),
        format!("      maxTokens: {}", backend.reply_tokens()),
    ];
    Paste {
        instruction: "Save this as ~/.continue/config.yaml, or add its model to the file that you have:".into(),
        text: lines.join("\n") + "\n",
    }
}

pub fn zed(backend: &Backend) -> Paste {
    let model = json!({
        "name": backend.model, "max_tokens": backend.window, "max_output_tokens": backend.reply_tokens(),
        "capabilities": {"tools": true, "images": false, "parallel_tool_calls": true, "prompt_cache_key": false},
    });
    let provider = json!({"api_url": backend.openai_url(), "available_models": [model]});
    Paste {
        instruction: format!("Add this to Zed's settings.json, and give the provider the API key `{}`:", backend.key),
        text: format!("{:#}\n", json!({"language_models": {"openai_compatible": {"claw": provider}}})),
    }
}

pub fn other(backend: &Backend) -> Paste {
    let Backend { key, model, window, .. } = backend;
    Paste {
        instruction: "Choose the program's \"OpenAI-compatible\" provider, and enter:".into(),
        text: format!(
            "Base URL:       {}\nAPI key:        {key}\nModel:          {model}\nContext window: {window}\n",
            backend.openai_url()
        ),
    }
}
