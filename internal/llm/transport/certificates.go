package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
)

// extraRootsVariable is Node's, so a company's setup for Pi serves pi-dsh too.
const extraRootsVariable = "NODE_EXTRA_CA_CERTS"

// trustedRoots returns the system's authorities and the user's extra ones, or nil for the system's alone.
var trustedRoots = sync.OnceValues(func() (*x509.CertPool, error) {
	path := os.Getenv(extraRootsVariable)
	if path == "" {
		return nil, nil
	}
	extra, err := config.ReadText(config.ResolvePath(path, "."))
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(extra) {
		return nil, fmt.Errorf("%s holds no certificate in PEM format (-----BEGIN CERTIFICATE-----)", path)
	}
	return roots, nil
})

// Explain adds the cure to an error about a server's certificate. It returns any other error as it is.
func Explain(err error) error {
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
		return err
	}
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		return fmt.Errorf("%w; use the name that the certificate is for", err)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("%w; check this machine's clock, or have the certificate renewed", err)
	}
	switch roots, problem := trustedRoots(); {
	case problem != nil:
		return fmt.Errorf("%w; %s could not be used: %w", err, extraRootsVariable, problem)
	case roots != nil:
		return fmt.Errorf("%w; add the authority that signed it to %s, which %s names", err, os.Getenv(extraRootsVariable), extraRootsVariable)
	}
	return fmt.Errorf("%w; if your company or proxy signs certificates itself, set %s to its authority's PEM file", err, extraRootsVariable)
}
