package goal

import "errors"

// KeepThrough calls move, which goes to another branch of the session. An unattended run keeps the goal
// that it answers for, and its check: the branch may lack them, and the run would then end well without either.
func (k *Keeper) KeepThrough(move func() error) error {
	owed, start := k.current(), k.Proof().Start
	answersFor := owed != nil && k.answersForGoal() && !k.metEarlier(owed)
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
	return err
}
