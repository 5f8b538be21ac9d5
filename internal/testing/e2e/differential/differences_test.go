package differential

// differences lists where pi-dsh departs from Pi on purpose. Each of changes is a pattern for
// "place: Pi's value -> ours", and cases is a pattern for "api provider/id:level".
var differences = []struct {
	reason, cases string
	changes       []string
}{{
	reason:  "Each client names itself and its HTTP library.",
	changes: []string{`header (user-agent|x-stainless-.*|x-goog-api-client|x-amz-user-agent|amz-sdk-.*|accept|accept-encoding|accept-language|sec-fetch-mode|connection|content-length): .*`},
}, {
	reason:  "Anthropic's SDK adds these for browsers and for its own beta client; the beta header is what turns features on.",
	cases:   `^anthropic-messages`,
	changes: []string{`header anthropic-dangerous-direct-browser-access: true -> (absent)`, `query: beta=true -> `},
}, {
	reason:  "Nothing of a conversation is stored on the server, and the effort is a field of the request.",
	cases:   `^anthropic-messages`,
	changes: []string{`beta (message-threads|mid-conversation-output-config)-\S+: sent -> (absent)`, `thread.type: "create" -> (absent)`},
}, {
	reason:  "Claude after 5.0 ties its reasoning to the messages before it behind any gateway, and compaction changes those.",
	cases:   `^anthropic-messages (vercel|cloudflare)-ai-gateway/.*claude-`,
	changes: []string{`beta thinking-binding-controls-\S+: (absent) -> sent`, `thinking.block_binding.prefix_mismatch_behavior: (absent) -> "drop_block"`},
}, {
	reason:  "Without thinking, no field needs this beta.",
	cases:   `^anthropic-messages .*:off$`,
	changes: []string{`beta thinking-binding-controls-\S+: sent -> (absent)`},
}, {
	reason:  "A breakpoint where the previous request ended finds its cache however many blocks were added since.",
	changes: []string{`messages.[01].content.0.cache_control.type: (absent) -> "ephemeral"`, `messages.0.content.1.cachePoint.type: (absent) -> "default"`},
}, {
	reason:  "Azure takes a key in its own header on both of its protocols.",
	cases:   `^openai-completions azure/`,
	changes: []string{`header api-key: (absent) -> \S+`, `header authorization: Bearer \S+ -> (absent)`},
}, {
	reason:  "Azure gets the headers that keep a session on one replica, as OpenAI does.",
	cases:   `^azure-openai-responses`,
	changes: []string{`header (session-id|x-client-request-id): (absent) -> \S+`},
}, {
	reason: "The field is at its default.",
	changes: []string{
		`messages.2.content.0.is_error: false -> (absent)`, `systemInstruction.role: "user" -> (absent)`,
		`messages.2.prefix: false -> (absent)`, `messages.2.tool_calls.0.index: 0 -> (absent)`,
	},
}, {
	reason:  "Mistral's tools are not strict by default.",
	cases:   ` mistral/`,
	changes: []string{`tools.0.function.strict: false -> (absent)`},
}, {
	reason: "Plain text goes as a string, the one form that every compatible server takes.",
	cases:  `^openai-completions`,
	changes: []string{
		`messages.\d.content: (absent) -> "(List the files\.|Looking\.|a\.txt)"`,
		`messages.\d.content.0.(type|text): "(text|List the files\.|Looking\.|a\.txt)" -> (absent)`,
	},
}, {
	reason:  "Mistral's models need call ids of nine characters wherever they run, and each client makes up its own.",
	cases:   `(?i)mistral`,
	changes: []string{`messages.\d.(tool_calls.0.id|tool_call_id|content.1.id|content.0.tool_use_id|content.\d.tool(Use|Result).toolUseId): "\w+" -> "[A-Za-z0-9]{9}"`},
}, {
	reason:  "Another model's message has no id of OpenAI's, and none is required.",
	cases:   `^(azure-)?openai-responses`,
	changes: []string{`input.2.id: "msg_pi_1" -> (absent)`},
}, {
	reason:  "Left unsaid, OpenAI makes every optional argument required, and gateways pass the request on to it.",
	cases:   `^(azure-)?openai-responses`,
	changes: []string{`tools.0.strict: (absent) -> false`},
}, {
	reason:  "Reasoning is replayed from its encrypted form, so that is asked for at every level.",
	cases:   `^(azure-)?openai-responses .*:off$`,
	changes: []string{`include.0: (absent) -> "reasoning.encrypted_content"`},
}, {
	reason:  "From Gemini 3 on, a call without a signature is refused; Google documents this value for another model's calls.",
	cases:   `^google-(generative-ai|vertex) .*/gemini-`,
	changes: []string{`contents.1.parts.1.thoughtSignature: (absent) -> "skip_thought_signature_validator"`},
}, {
	reason:  "A call's id is optional in Google's schema, and is left out only for Gemini before 3.",
	cases:   `^google-(generative-ai|vertex) google(-vertex)?/(gemma-|deep-research-|gemini-[a-z])`,
	changes: []string{`contents.\d.parts.\d.function(Call|Response).id: (absent) -> "call_\w+"`},
}, {
	reason:  "This alias points to Gemini 3 or later, which takes a level; Pi sends a budget that ignores the level.",
	cases:   `/gemini-pro-latest:`,
	changes: []string{`generationConfig.thinkingConfig.thinking(Budget: -1 -> (absent)|Level: (absent) -> "\w+")`},
}, {
	reason:  "Gemini 2.5 Pro refuses a budget below 128, and 512 is the least that all three sizes take.",
	cases:   `/gemini-2\.5-.*:(off|minimal)$`,
	changes: []string{`generationConfig.thinkingConfig.thinkingBudget: (0 -> 128|128 -> 512)`},
}, {
	reason:  "In a small window a budget stays low enough never to change, since each change costs the cached messages.",
	cases:   `^anthropic-messages .*/qwen-3-14b:`,
	changes: []string{`thinking.budget_tokens: \d+ -> 4096`},
}, {
	reason:  "In a small window the margin is a sixteenth of it. Pi's fixed 4,096 tokens can leave one token for the reply.",
	cases:   `reka-edge|llama-3.3-70b-instruct-fp8|grok-voice|voxtral`,
	changes: []string{`(max_tokens|max_completion_tokens|thinking.budget_tokens): \d+ -> \d+`},
}}
