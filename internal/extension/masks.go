package extension

import "github.com/pi-dsh/pi-dsh/internal/leaf/secret"

// valuesOfMasks serves host/masks.ts. It leaves out the masks whose values are not known.
func valuesOfMasks(masks []string) (map[string]string, error) {
	values := map[string]string{}
	for _, mask := range masks {
		if value, _ := secret.Restore(mask); value != mask {
			values[mask] = value
		}
	}
	return values, nil
}
