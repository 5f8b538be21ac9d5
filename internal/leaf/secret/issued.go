package secret

import (
	"iter"
	"strings"
)

// issuer says how a service's tokens begin, and how many characters at least follow.
type issuer struct {
	name     string
	least    int
	prefixes []string
	// more is what the tokens have besides letters, digits, "-" and "_".
	more string
}

// issuers leaves out ids, such as AWS's AKIA..., and keys that are made to be published.
var issuers = []issuer{
	{"anthropic_key", 24, []string{"sk-ant-"}, ""},
	{"openrouter_key", 32, []string{"sk-or-"}, ""},
	{"api_key", 32, []string{"sk-", "gsk_", "xai-", "pplx-", "nvapi-", "csk-", "r8_"}, ""},
	{"github_token", 30, []string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"}, "."},
	{"gitlab_token", 20, []string{"glpat-", "gldt-", "glrt-", "glptt-", "gloas-", "glcbt-", "glagent-"}, "."},
	{"slack_token", 24, []string{"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"}, ""},
	{"stripe_key", 24, []string{"sk_live_", "rk_live_", "whsec_"}, "+/="},
	{"google_key", 35, []string{"AIza"}, ""},
	{"google_secret", 24, []string{"GOCSPX-"}, ""},
	{"google_token", 40, []string{"ya29."}, "."},
	{"bedrock_key", 100, []string{"ABSK", "bedrock-api-key-"}, "+/="},
	{"npm_token", 36, []string{"npm_"}, ""},
	{"pypi_token", 50, []string{"pypi-"}, ""},
	{"rubygems_key", 48, []string{"rubygems_"}, ""},
	{"huggingface_token", 34, []string{"hf_"}, ""},
	{"docker_token", 24, []string{"dckr_pat_", "dckr_oat_"}, ""},
	{"digitalocean_token", 64, []string{"dop_v1_", "doo_v1_", "dor_v1_"}, ""},
	{"shopify_token", 32, []string{"shpat_", "shpca_", "shppa_", "shpss_"}, ""},
	{"sendgrid_key", 60, []string{"SG."}, "."},
	{"vault_token", 24, []string{"hvs.", "hvb."}, ""},
	{"supabase_key", 30, []string{"sbp_", "sb_secret_"}, ""},
	{"sentry_token", 60, []string{"sntrys_", "sntryu_"}, "+/="},
	{"grafana_token", 32, []string{"glsa_", "glc_"}, "+/="},
	{"linear_key", 40, []string{"lin_api_"}, ""},
	{"notion_token", 40, []string{"ntn_"}, ""},
	{"tailscale_key", 30, []string{"tskey-"}, ""},
	{"age_key", 58, []string{"AGE-SECRET-KEY-1"}, ""},
	// PEM in base64, as Kubernetes shows it: BEGIN, then nothing, RSA, EC or OPENSSH, then PRIVATE.
	{"private_key", 100, []string{"LS0tLS1CRUdJTiBQUklWQVRF", "LS0tLS1CRUdJTiBSU0EgUFJJVkFU", "LS0tLS1CRUdJTiBFQyBQUklWQVRF", "LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZB"}, "+/="},
}

// inWord holds the characters of a token.
var inWord = func() (set [256]bool) {
	for c := range set {
		set[c] = isLetter(byte(c)) || isDigit(byte(c)) || c == '-' || c == '_'
	}
	return set
}()

// prefixedKeys finds tokens by their issuers' prefixes. Each has a long word, so most of a text is not even read.
func prefixedKeys(text string) (found []sighting) {
	for at := minToken - 1; at < len(text); at += minToken {
		start := at + 1
		for start > 0 && inWord[text[start-1]] {
			start--
		}
		if at+1-start < minToken {
			at = start - 1
			continue
		}
		for at < len(text) && inWord[text[at]] {
			at++
		}
		if s, isKey := prefixedKey(text, start); isKey {
			found, at = append(found, s), max(at, s.end)
		}
	}
	return found
}

// prefixedKey returns the token that the long word at text[word] begins, or that a short prefix and a dot before it do.
func prefixedKey(text string, word int) (sighting, bool) {
	dotted := word
	if word > 0 && text[word-1] == '.' {
		for dotted--; dotted > 0 && inWord[text[dotted-1]] && word-dotted <= len("ya29."); {
			dotted--
		}
	}
	for _, start := range []int{dotted, word} {
		if start > 0 && text[start-1] == '\\' || text[start] == '-' { // after an escaped line end, or in a diff
			start++
		}
		if s, isKey := signature(text, start); isKey {
			return s, true
		}
		for _, i := range issuers {
			for _, prefix := range i.prefixes {
				if text[start] != prefix[0] || !strings.HasPrefix(text[start:], prefix) {
					continue
				}
				if body := wordAt(text[start+len(prefix):], i.more); len(body) >= i.least && isIssued(body) {
					end := start + len(prefix) + len(body)
					return sighting{i.name, text[start:end], start, end}, true
				}
			}
		}
	}
	return sighting{}, false
}

// isIssued tells what follows a real token's prefix from words, as in npm_config_fetch_retry_maxtimeout, and from padding.
func isIssued(body string) bool {
	for part := range strings.FieldsFuncSeq(body, func(r rune) bool { return r == '-' || r == '_' || r == '.' }) {
		if len(part) >= minToken && looksRandom(part) {
			return true
		}
	}
	return isRandom(body)
}

// signature returns the last part of a JSON Web Token. The claims give no access, and whoever debugs a sign-in needs them.
func signature(text string, start int) (sighting, bool) {
	const object = "eyJ" // a brace and a quote, in base64
	if !strings.HasPrefix(text[start:], object) {
		return sighting{}, false
	}
	token := wordAt(text[start:], ".")
	parts := strings.Split(token, ".")
	if len(parts) != 3 || !strings.HasPrefix(parts[1], object) || !IsToken(parts[2]) {
		return sighting{}, false
	}
	return sighting{"jwt_signature", parts[2], start, start + len(token)}, true
}

// wordAt returns the token that text starts with, less a sentence's full stop.
func wordAt(text, more string) string {
	end := 0
	for end < min(len(text), MaxSetting) && (inWord[text[end]] || strings.IndexByte(more, text[end]) >= 0) {
		end++
	}
	return strings.TrimRight(text[:end], ".")
}

// occurrences yields each index of part in text.
func occurrences(text, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at += len(part) {
			skip := strings.Index(text[at:], part)
			if at += skip; skip < 0 || !yield(at) {
				return
			}
		}
	}
}
