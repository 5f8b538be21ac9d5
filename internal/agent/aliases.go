package agent

import "github.com/pi-dsh/pi-dsh/internal/api"

// These types are the API's, which describes them.
type (
	Question       = api.Question
	QuestionKind   = api.QuestionKind
	Answer         = api.Answer
	Tone           = api.Tone
	Completion     = api.Completion
	Surface        = api.Surface
	View           = api.View
	SurfaceRequest = api.SurfaceRequest
	Scene          = api.Scene
	Place          = api.Place
	Pane           = api.Pane
	Painter        = api.Painter
	DrawKind       = api.DrawKind
	Drawing        = api.Drawing
	CallInfo       = api.Call
)

// Their values.
const (
	Confirm       = api.Confirm
	Review        = api.Review
	Select        = api.Select
	Line          = api.Line
	Edit          = api.Edit
	Plain         = api.Plain
	Pending       = api.Pending
	Active        = api.Active
	Done          = api.Done
	Attention     = api.Attention
	Broken        = api.Broken
	SetTitle      = api.SetTitle
	SetEditorText = api.SetEditorText
	PasteText     = api.PasteText
	SubmitText    = api.SubmitText
	PressKey      = api.PressKey
	ExpandTools   = api.ExpandTools
	Alert         = api.Alert
	PlaceHeader   = api.PlaceHeader
	PlaceAbove    = api.PlaceAbove
	PlaceEditor   = api.PlaceEditor
	PlaceBelow    = api.PlaceBelow
	PlaceFooter   = api.PlaceFooter
	PlaceOverlay  = api.PlaceOverlay
	DrawCall      = api.DrawCall
	DrawResult    = api.DrawResult
	DrawMessage   = api.DrawMessage
	DrawEntry     = api.DrawEntry
	DrawMarkdown  = api.DrawMarkdown
)
