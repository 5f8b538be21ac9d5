package schedule

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// occurrence names a delivery in the history of any session.
type occurrence struct {
	store     schedule.Store
	messageID string
}

// TakeOver makes this session answer for the reminders that the last run of old completed.
// Until it has, they count as interrupted, which is also what a kill should leave.
func (k *Keeper) TakeOver(old *Keeper) {
	old.answering.Lock()
	taken := slices.Concat(old.completed, old.takenOver)
	old.answering.Unlock()
	k.answering.Lock()
	defer k.answering.Unlock()
	k.takenOver = taken
	k.revise(k.takenOver, schedule.Interrupted, "the work went on in session "+k.agent.ID()+", and has not ended there")
}

// SettleTakenOver gives what was taken over the outcome of run, which is zero if the handoff led to none.
func (k *Keeper) SettleTakenOver(run agent.Outcome) {
	outcome, detail := k.outcomeOf(run)
	if outcome == schedule.Queued {
		return
	}
	k.answering.Lock()
	defer k.answering.Unlock()
	stored, detail := k.asProved(outcome, detail)
	k.revise(k.takenOver, stored, detail)
	if outcome == schedule.Completed {
		k.addCompleted(k.takenOver, stored)
	}
	k.takenOver = nil
}

// asProved holds a success back while the goal's last check is due, since a kill would leave it standing.
func (k *Keeper) asProved(outcome schedule.Outcome, detail string) (schedule.Outcome, string) {
	if outcome == schedule.Completed && k.opts.Unproved() {
		return schedule.Interrupted, "the goal has not passed its last check"
	}
	return outcome, detail
}

// FollowProof restates what the last run completed, once the goal's last check has passed or is due again.
func (k *Keeper) FollowProof() {
	outcome, detail := k.asProved(schedule.Completed, "")
	due := outcome != schedule.Completed
	if due && k.agent.Busy() { // the check is a later run's
		return
	}
	k.answering.Lock()
	defer k.answering.Unlock()
	if k.awaitsProof != due {
		k.awaitsProof = due
		k.revise(k.completed, outcome, detail)
	}
}

// FailCompleted takes back the success of the occurrences that the last run completed.
// If the work goes on, the next run has the last word.
func (k *Keeper) FailCompleted(why error, goesOn bool) {
	k.answering.Lock()
	defer k.answering.Unlock()
	k.revise(k.completed, schedule.Failed, why.Error())
	k.releaseCompleted(goesOn)
}

// addCompleted notes occurrences whose run ended well, and the outcome that asProved gave them. It needs the lock.
func (k *Keeper) addCompleted(occurrences []occurrence, stored schedule.Outcome) {
	k.completed, k.awaitsProof = append(k.completed, occurrences...), stored != schedule.Completed
}

// releaseCompleted leaves what the last run completed as it is stored or, if the work goes on, to the next run. It needs the lock.
func (k *Keeper) releaseCompleted(goesOn bool) {
	if goesOn {
		k.takenOver = append(k.takenOver, k.completed...)
	}
	k.completed, k.awaitsProof = nil, false
}

func (k *Keeper) revise(occurrences []occurrence, outcome schedule.Outcome, detail string) {
	for _, o := range occurrences {
		_, err := o.store.Update(func(b *schedule.Book) error {
			for i := range b.History {
				if d := &b.History[i]; d.MessageID == o.messageID {
					d.Outcome, d.Detail = outcome, detail
				}
			}
			return nil
		})
		if err != nil {
			k.agent.Warn("a reminder's outcome was not saved: %v", err)
		}
	}
}
