package api

// UICall is an extension's call of ctx.ui that wants no answer, with Pi's names. Its Method says which fields apply.
type UICall struct {
	Method string `json:"method"`

	Message         *string  `json:"message,omitempty"`
	NotifyType      string   `json:"notifyType,omitempty"`
	StatusKey       *string  `json:"statusKey,omitempty"`
	StatusText      *string  `json:"statusText,omitempty"`
	WidgetKey       *string  `json:"widgetKey,omitempty"`
	WidgetLines     []string `json:"widgetLines,omitzero"`
	WidgetPlacement string   `json:"widgetPlacement,omitempty"`
	Title           *string  `json:"title,omitempty"`
	Text            *string  `json:"text,omitempty"`
}

// Dialog is a question just as an extension put it.
type Dialog struct {
	Title   string `json:"title"`
	Message string `json:"message,omitempty"`
	// TimeoutMs, if set, is how long the extension waits.
	TimeoutMs float64 `json:"timeoutMs,omitempty"`
}

// Fault is an error that an extension's handler threw.
type Fault struct{ Path, Event, Error string }

// Origin says where a command was loaded from, as Pi's sourceInfo does.
type Origin struct {
	Path    string `json:"path"`
	Source  string `json:"source"`
	Scope   string `json:"scope"`
	Origin  string `json:"origin"`
	BaseDir string `json:"baseDir,omitempty"`
}
