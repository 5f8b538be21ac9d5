package config

// Compat holds the ways in which a server departs from its wire protocol, as
// the compat object of Pi's models.json states them. A nil field is unstated.
type Compat struct {
	SupportsDeveloperRole *bool `json:"supportsDeveloperRole,omitempty"`
}
