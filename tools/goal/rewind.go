package goal

import "errors"

// KeepThrough calls move, which goes to another branch of the session. An unattended run keeps the goal
// that it answers for, and its check: the branch may lack them, and the run would then end well without either.
func (k *Keeper) KeepThrough(move func() error) error {
	owed, start := k.current(), k.Proof().Start
	answersFor := owed != nil && (k.answersForGoal() && !k.metEarlier(owed) || k.owesReceipt())
	if err := move(); err != nil || !answersFor {
		return err
	}
	var err error
	if now := k.current(); now == nil || now.ID != owed.ID {
		k.agent.Inform("The goal stays, since this run answers for it; /goal clear drops it.")
		err = goals.Append(k.agent.Log(), owed)
	}
	if start != nil && k.Proof().Start == nil {
		err = errors.Join(err, k.record(owed, finding{Start: start}))
	}
	if now := k.current(); err == nil && (now.Check != owed.Check || now.proved()) {
		err = k.SetCheck(owed.Check)
	}
	k.markStale(k.current()) // the branch may have no audit for a later run to compare the files with
	return err
}

// TakeOver has an unattended run still answer for a goal that it completed, in a fork or clone of old's session.
// A fork from an earlier point may have an older check, and knows nothing of what has run since its audit.
func (k *Keeper) TakeOver(old *Keeper) error {
	old.mu.Lock()
	completed := old.ownGoal
	old.mu.Unlock()
	g := k.current()
	if g == nil || g.ID != completed || !k.opts.Unattended() {
		return nil
	}
	k.mu.Lock()
	k.stake, k.ownGoal, k.confirmed = asked, completed, nil
	k.mu.Unlock()
	if old.Proof().Stale {
		k.markStale(g)
	}
	if owed := old.current(); owed != nil && owed.ID == g.ID && owed.Check != g.Check {
		return k.SetCheck(owed.Check)
	}
	return nil
}
