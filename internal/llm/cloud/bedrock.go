package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/logging"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

const usualRegion = "us-east-1"

var regionPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[.:]([a-z]{2}(?:-[a-z]+)+-\d+)[.:]`) })

// regionIn finds the region in an address or an ARN.
func regionIn(name string) string {
	if match := regionPattern().FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

func (c *Chains) bedrock(ctx context.Context, access config.Access) (config.Credentials, error) {
	m, env := access.Model, access.Env
	signed := !hasKey(access) && env.Get("AWS_BEDROCK_SKIP_AUTH") != "1"
	if signed {
		access.Advice = "run `aws sso login` or check AWS_PROFILE and its right to bedrock:InvokeModelWithResponseStream, or give a key with `pi-dsh login " + m.Provider + "`"
	}
	found, err := c.lease(ctx, access, func(ctx context.Context) (lease, error) { return askAWS(ctx, env, signed) })
	if err != nil {
		return config.Credentials{}, err
	}
	// The catalog's address gives way to the user's region.
	if access.BaseURL = m.BaseURL; m.BaseURL == "" || !access.OwnAddress && strings.HasPrefix(m.BaseURL, "https://bedrock-runtime.") {
		access.BaseURL = env.Get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
	}
	region := cmp.Or(regionIn(access.BaseURL), regionIn(m.ID), found.region, regionIn(m.BaseURL), usualRegion)
	access.BaseURL = cmp.Or(access.BaseURL, "https://bedrock-runtime."+region+"."+awsDomain(region))
	if signed {
		access.CloudSecret = found.secret
		access.Sign = func(request *http.Request) error { return signForBedrock(request, found.aws, region) }
	}
	return access.Credentials, nil
}

func awsDomain(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "amazonaws.com.cn"
	}
	return "amazonaws.com"
}

// askAWS reads the region, and credentials if they are wanted. The library sees the
// process's variables only, so those of auth.json are passed to it.
func askAWS(ctx context.Context, env config.Environment, wantCredentials bool) (lease, error) {
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(transport.Configure)),
		awsconfig.WithLogger(logging.Nop{}), // it would write over the screen
		awsconfig.WithRegion(cmp.Or(env.Get("AWS_REGION"), env.Get("AWS_DEFAULT_REGION"))),
		awsconfig.WithSharedConfigProfile(env["AWS_PROFILE"]),
	}
	if id := env["AWS_ACCESS_KEY_ID"]; id != "" {
		options = append(options, awsconfig.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, env["AWS_SECRET_ACCESS_KEY"], env["AWS_SESSION_TOKEN"])))
	}
	loaded, err := awsconfig.LoadDefaultConfig(ctx, options...)
	found := lease{region: loaded.Region}
	if err != nil || !wantCredentials {
		return found, err
	}
	if loaded.Region == "" { // assuming a role needs one
		if loaded, err = awsconfig.LoadDefaultConfig(ctx, append(options, awsconfig.WithRegion(usualRegion))...); err != nil {
			return found, err
		}
	}
	found.aws, err = loaded.Credentials.Retrieve(ctx)
	if found.secret = found.aws.SecretAccessKey; found.aws.CanExpire {
		found.expires = found.aws.Expires
	}
	return found, err
}

func signForBedrock(request *http.Request, keys aws.Credentials, region string) error {
	body, err := request.GetBody()
	if err != nil {
		return err
	}
	defer body.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, body); err != nil {
		return err
	}
	return v4.NewSigner().SignHTTP(request.Context(), keys, request, hex.EncodeToString(digest.Sum(nil)), "bedrock", region, time.Now())
}
