package agent

// Notice is news for the model from outside the loop, such as a finished job.
type Notice struct {
	// Kind is the message type that it gets when delivered alone, such as "pi-dsh/job-complete".
	Kind    string
	Content string
	// Gist, if set, is what a person is shown in place of Content.
	Gist string
	// Key makes it replace a waiting notice with the same key.
	Key string
	// Once names the event behind it. A notice whose Once this session has ever
	// queued is dropped, so after a crash its sender simply sends it again.
	Once string
	// Urgent notices wake an idle agent despite quiet delivery and the wake cap.
	Urgent bool
}

// Notifier is a session's outbox. The app hands it to the packs that need it.
type Notifier interface {
	// Notify queues a notice. When it returns nil, the notice is on disk.
	Notify(Notice) error
	// Withdraw drops the waiting notice with a key, if there is one.
	Withdraw(key string) error
	// Sent reports whether a notice with this Once has ever been queued.
	Sent(once string) bool
	// Fate tells what became of the notice with this Once.
	Fate(once string) Fate
}

// Fate is how far a notice has got.
type Fate int

// The fates of a notice.
const (
	Unsent Fate = iota
	Waiting
	Delivered
	Dropped // withdrawn, replaced, or removed by the user
)
