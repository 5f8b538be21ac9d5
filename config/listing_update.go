package config

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	maxDownloadBytes = 64 << 20
	downloadTimeout  = 5 * time.Minute
)

// ListingUpdate is what [UpdateListing] did.
type ListingUpdate struct {
	// Source is that of the listing now in use, and Changed whether it is a new one.
	Source  ListingSource
	Changed bool
	// Added, Removed and Repriced count models; LeftOut, those at a new host or with a new protocol.
	Added, Removed, Repriced, LeftOut int
}

// UpdateListing downloads the newest models and saves them in the agent folder. After an error nothing has changed.
func UpdateListing(ctx context.Context, client *http.Client, agentDir string) (ListingUpdate, error) {
	tarball, err := downloadPackage(ctx, client)
	if err != nil {
		return ListingUpdate{}, err
	}
	fresh, err := ImportListing(tarball)
	if err != nil {
		return ListingUpdate{}, err
	}
	current, damaged := openListing(agentDir)
	if !fresh.Source.GeneratedAt.After(current.source().GeneratedAt) {
		if len(damaged) > 0 {
			err = os.Remove(listingPath(agentDir))
		}
		return ListingUpdate{Source: current.source()}, err
	}
	update := ListingUpdate{Source: fresh.Source, Changed: true, LeftOut: fresh.dropUnknownServers()}
	for _, b := range builtins() {
		if models := fresh.Models[b.id]; models != nil {
			update.count(current.models(b), models)
		}
	}
	return update, fresh.save(listingPath(agentDir))
}

func (u *ListingUpdate) count(before, after []Model) {
	prices := map[string]string{}
	price := func(m Model) string { data, _ := json.Marshal(m.Cost); return string(data) }
	for _, m := range before {
		prices[m.ID] = price(m)
	}
	for _, m := range after {
		if old, known := prices[m.ID]; !known {
			u.Added++
		} else if old != price(m) {
			u.Repriced++
		}
		delete(prices, m.ID)
	}
	u.Removed += len(prices)
}

// dropUnknownServers keeps a download from sending a key anywhere that this release would not send it.
// A provider that is left with no model keeps its built-in ones.
func (l *Listing) dropUnknownServers() (dropped int) {
	server := func(m Model) string {
		scheme, rest, _ := strings.Cut(m.BaseURL, "://")
		host, _, _ := strings.Cut(rest, "/")
		return scheme + "://" + host
	}
	for _, b := range builtins() {
		released, models := listing{embeddedFiles}.models(b), l.Models[b.id]
		kept := slices.DeleteFunc(slices.Clone(models), func(m Model) bool {
			return !slices.ContainsFunc(released, func(known Model) bool { return server(known) == server(m) }) ||
				m.API != b.api && !slices.Contains(APIs(), m.API)
		})
		dropped += len(models) - len(kept)
		l.Models[b.id] = kept
		if len(kept) == 0 {
			delete(l.Models, b.id)
		}
	}
	return dropped
}

func (l *Listing) save(path string) error {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range l.Files() {
		file, err := archive.Create(name)
		if err == nil {
			_, err = file.Write(content)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(path, data.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// downloadPackage gets the newest tarball as npm would, and checks it against the registry's checksum.
func downloadPackage(ctx context.Context, client *http.Client) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	registry := cmp.Or(os.Getenv("NPM_CONFIG_REGISTRY"), os.Getenv("npm_config_registry"), "https://registry.npmjs.org")
	data, err := download(ctx, client, strings.TrimRight(strings.TrimSpace(registry), "/")+"/"+url.PathEscape(ListingPackage))
	if err != nil {
		return nil, err
	}
	var index struct {
		Tags     struct{ Latest string } `json:"dist-tags"`
		Versions map[string]struct {
			Dist struct{ Tarball, Integrity string }
		}
	}
	if json.Unmarshal(data, &index) != nil || index.Versions[index.Tags.Latest].Dist.Tarball == "" {
		return nil, fmt.Errorf("the registry names no release of %s; check NPM_CONFIG_REGISTRY, and any proxy", ListingPackage)
	}
	release := index.Versions[index.Tags.Latest].Dist
	tarball, err := download(ctx, client, release.Tarball)
	if err != nil {
		return nil, err
	}
	sum := sha512.Sum512(tarball)
	if !slices.Contains(strings.Fields(release.Integrity), "sha512-"+base64.StdEncoding.EncodeToString(sum[:])) {
		return nil, errors.New("the download does not match its checksum; try again")
	}
	return tarball, nil
}

// download names only the host in its errors, since a registry's address may hold a password.
func download(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Host == "" {
		return nil, errors.New("the registry's address is not a URL; check NPM_CONFIG_REGISTRY")
	}
	request.Header.Set("Accept", "application/vnd.npm.install-v1+json, */*") // the short form of the index
	host := request.URL.Host
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no response from %s: %w", host, cmp.Or(errors.Unwrap(err), err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", host, response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxDownloadBytes+1))
	if err != nil {
		return nil, fmt.Errorf("the download from %s broke off: %w", host, err)
	}
	if len(data) > maxDownloadBytes {
		return nil, fmt.Errorf("the download from %s is larger than %d MiB", host, maxDownloadBytes>>20)
	}
	return data, nil
}
