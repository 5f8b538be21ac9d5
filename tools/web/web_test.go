package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheInternetIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 100.128.0.1 172.32.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101",
		false: `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255
			:: ::1 ::7f00:1 ::ffff:10.0.0.1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1%eth0`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("isPublic(%s) = %t", address, !want)
			}
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestARedirectIsGuardedToo(t *testing.T) {
	inner := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the refused server was reached") })
	outer := serve(t, http.RedirectHandler(inner.URL, http.StatusFound).ServeHTTP)
	f := fetcher{timeLimit: time.Minute, admits: func(peer netip.AddrPort) bool { return peer.String() == outer.Listener.Addr().String() }}
	if _, err := f.fetch(t.Context(), outer.URL); err == nil || !strings.Contains(err.Error(), inner.Listener.Addr().String()+": the address is not public") {
		t.Errorf("got %v", err)
	}
}

func TestAStalledPageEndsAtTheLimit(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	if _, err := (fetcher{timeLimit: 50 * time.Millisecond}).fetch(t.Context(), server.URL); err == nil || !strings.Contains(err.Error(), "took more than 50ms") {
		t.Errorf("got %v", err)
	}
}

func TestPages(t *testing.T) {
	page := func(status int, contentType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(status)
			zipped := gzip.NewWriter(w)
			_, _ = io.WriteString(zipped, body)
			_ = zipped.Close()
		}
	}
	html := func(body string) http.HandlerFunc { return page(200, "text/html", body) }
	for _, tt := range []struct {
		name    string
		handler http.HandlerFunc
		// want ends the page, or the error.
		want string
		most int
	}{
		{"scripts and inline images go", html(`<h1>Hi</h1><script>x()</script><img src="data:image/png;base64,AAAA"><svg><text>y</text></svg>`), "\n\n# Hi", 0},
		{"links are whole", html(`<a href="next">on</a>`), "/docs/next)", 0},
		{"only a bar in a table is escaped", html(`<table><tr><th>a<tr><td>max_size: int | *[2]</table>`), `| max_size: int \| *[2] |`, 0},
		{"tables stay tables", html(`<table><tr><th>a<th>b<tr><td>1<td>2</table>`), "| 1 | 2 |", 0},
		{"the page's own charset", html("<meta charset=iso-8859-1><p>caf\xe9"), "café", 0},
		{"UTF-8 need not be declared", html("<!--" + strings.Repeat(" ", 2000) + "--><p>café"), "café", 0},
		{"nor need Latin-1", html("<p>caf\xe9 au lait"), "café au lait", 0},
		{"JSON is as it was", page(200, "application/json", strings.Repeat(" ", 2000)+`{"a":"<b>é"}`), `{"a":"<b>é"}`, 0},
		{"an error shows its page", page(404, "text/html", "<p>Gone</p>"), "HTTP 404 Not Found\nGone", 0},
		{"an image is refused", page(200, "image/png", "\x89PNG\r\n\x1a\n"), "not text; download it with a command instead", 0},
		{"size counts after decompression", page(200, "text/plain", strings.Repeat("a", maxBytes+10)), "[Only the first 5 MiB were read.]", maxBytes + 200},
		{"redirects end", http.RedirectHandler("/again", http.StatusFound).ServeHTTP, "redirects more than 5 times", 0},
		{"a span does not multiply", html(`<table><tr><td colspan=99999 rowspan=999>a</table>end`), "end", 200},
		{"a wide row does not multiply", html(`<table><tr>` + strings.Repeat("<td>a", 500) + strings.Repeat("<tr><td>b", 500) + `</table>end`), "end", 10_000},
		{"nesting does not multiply", html(strings.Repeat("<blockquote>", 400) + strings.Repeat("<p>a", 100)), "> a", 10_000},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			got, err := fetcher{timeLimit: time.Minute}.fetch(t.Context(), serve(t, tt.handler).URL+"/docs/page")
			if err != nil {
				got = err.Error()
			}
			if !strings.HasSuffix(got, tt.want) || tt.most > 0 && len(got) > tt.most {
				t.Errorf("got %d bytes, %.300q; want them to end in %q", len(got), got, tt.want)
			}
		})
	}
}
