package host

import (
	"fmt"
	"os"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

func loadImage(workspace string, r api.LoadImage) (none api.Reply, err error) {
	data, name := r.Data, "the image"
	if r.Path != "" {
		name = config.ResolvePath(r.Path, workspace)
		info, _ := os.Stat(name)
		if info == nil || !info.Mode().IsRegular() {
			return none, nil
		}
		if info.Size() > images.MaxBytes {
			return none, fmt.Errorf("cannot attach %s: it is over %d MB", name, images.MaxBytes>>20)
		}
		if data, err = os.ReadFile(name); err != nil {
			return none, fmt.Errorf("cannot attach an image: %w", err)
		}
	} else if images.Type(data) == "" {
		return none, nil
	}
	image, err := images.Prepare(data)
	if err != nil {
		return none, fmt.Errorf("cannot attach %s: %w", name, err)
	}
	return api.Reply{Draft: api.Content{image.Block}}, nil
}
