// Package images turns a file's bytes into an image that providers accept.
//
// An image stays in the history for good, so one that a provider rejects would
// fail every later turn. Hence nothing is attached without being decoded.
package images

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/color"
	"net/http"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/webp" // imaging registers the other formats

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	// SniffBytes is how much of a file's start [Type] needs.
	SniffBytes = 32
	// MaxBytes is the largest file that [Prepare] takes.
	MaxBytes = 64 << 20

	maxSide    = 2000
	maxEncoded = 9 << 19 // 4.5 MiB of base64
	maxPixels  = 120_000_000
)

// The types of image that are told apart.
const (
	PNG  = "image/png"
	JPEG = "image/jpeg"
	GIF  = "image/gif"
	WebP = "image/webp"
	BMP  = "image/bmp"
)

// Type returns the MIME type of the image that starts with head, or "".
func Type(head []byte) string {
	switch mime := http.DetectContentType(head); mime {
	case PNG, JPEG, GIF, WebP:
		return mime
	case BMP:
		// Text can start with "BM" too, but has no zeros where a bitmap has its header size.
		if len(head) >= 18 && head[16] == 0 && head[17] == 0 {
			return mime
		}
	}
	return ""
}

// Image is ready to attach to a message.
type Image struct {
	Block    llm.Block
	Size     image.Point // as attached
	Original image.Point
}

// Describe gives the attached type and size, and the original size if it was shrunk.
func (i Image) Describe() string {
	text := fmt.Sprintf("%s, %dx%d", i.Block.MimeType, i.Size.X, i.Size.Y)
	if i.Size != i.Original {
		text += fmt.Sprintf(", shrunk from %dx%d", i.Original.X, i.Original.Y)
	}
	return text
}

// Prepare checks that data is a whole image and fits it into 2000×2000 pixels
// and 4.5 MiB. One that fits already keeps its bytes, unless it is a bitmap,
// which no provider takes. Errors read well after "cannot attach <name>: ".
func Prepare(data []byte) (Image, error) { return prepare(data, maxEncoded) }

func prepare(data []byte, room budget) (Image, error) {
	mime := Type(data)
	if mime == "" {
		return Image{}, errors.New("its content is not a PNG, JPEG, GIF, WebP or BMP image")
	}
	picture, err := decode(data, mime)
	if err != nil {
		return Image{}, err
	}
	original := picture.Bounds().Size()
	if mime != BMP && max(original.X, original.Y) <= maxSide && room.fits(data) {
		return Image{block(data, mime), original, original}, nil
	}
	for side := maxSide; ; side = side * 3 / 4 {
		small := imaging.Fit(picture, side, side, imaging.CatmullRom)
		data, mime, err := encode(small, mime != JPEG, room)
		if err != nil || room.fits(data) {
			return Image{block(data, mime), small.Bounds().Size(), original}, err
		}
	}
}

func decode(data []byte, mime string) (image.Image, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the image is over %d MiB; scale it down first", MaxBytes>>20)
	}
	// A small file can declare a huge canvas, so the header is judged first.
	header, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err == nil && header.Width*header.Height > maxPixels {
		return nil, fmt.Errorf("the image has %dx%d pixels, over the limit of %d million; scale it down first", header.Width, header.Height, maxPixels/1_000_000)
	}
	picture, err := imaging.Decode(bytes.NewReader(data), imaging.AutoOrientation(true))
	if err == nil && picture.Bounds().Empty() {
		err = errors.New("no pixels")
	}
	if err != nil {
		return nil, fmt.Errorf("it starts like %s but does not decode (%w); save it again as a still PNG or JPEG", mime, err)
	}
	return picture, nil
}

// encode prefers PNG for what was lossless, because that keeps a screenshot's text sharp.
func encode(picture *image.NRGBA, lossless bool, room budget) ([]byte, string, error) {
	var out bytes.Buffer
	if lossless {
		if err := imaging.Encode(&out, picture, imaging.PNG); err != nil || room.fits(out.Bytes()) {
			return out.Bytes(), PNG, err
		}
		out.Reset()
	}
	if !picture.Opaque() {
		size := picture.Bounds().Size()
		picture = imaging.Overlay(imaging.New(size.X, size.Y, color.White), picture, image.Point{}, 1)
	}
	err := imaging.Encode(&out, picture, imaging.JPEG, imaging.JPEGQuality(80))
	return out.Bytes(), JPEG, err
}

// budget is a size in bytes of base64.
type budget int

func (b budget) fits(data []byte) bool { return base64.StdEncoding.EncodedLen(len(data)) <= int(b) }

func block(data []byte, mime string) llm.Block {
	return llm.Block{Type: llm.BlockImage, MimeType: mime, Data: base64.StdEncoding.EncodeToString(data)}
}
