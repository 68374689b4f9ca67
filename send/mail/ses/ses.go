// Package ses is a [mail.Transport] to Amazon SES v2. It is a separate package so
// that only its users link the AWS SDK.
//
// It has been tested against moto, and not against SES itself.
package ses

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/internal/ctxconn"
	"github.com/later-queue/later/send/mail"
)

// jobIDTag is the message tag that identifies the job in SES events, since SES
// replaces Message-ID.
const jobIDTag = "later-job"

var (
	sesLimits  = mail.Limits{MaxSize: 40_000_000, ASCIIOnly: true}
	urlPattern = regexp.MustCompile(`^(?i:ses)://([a-z0-9-]+)/?(?:\?configuration_set=([\w-]+))?$`)
)

// Config describes an account.
type Config struct {
	// URL is ses://REGION, or ses://REGION?configuration_set=NAME.
	URL string

	// AWS, if set, replaces the SDK's default configuration, which finds the
	// credentials and any other endpoint in the usual variables, files and roles.
	AWS *aws.Config

	// Timeout bounds one attempt. The default is 2 minutes.
	Timeout time.Duration
}

// A Transport sends through one region of SES. It is safe for concurrent use.
type Transport struct {
	client           *sesv2.Client
	credentials      aws.CredentialsProvider
	configurationSet *string
	timeout          time.Duration
}

// New validates config and returns a transport. It does not retrieve credentials
// yet, so mail can be pushed while they are missing.
func New(ctx context.Context, config Config) (*Transport, error) {
	match := urlPattern.FindStringSubmatch(config.URL)
	if match == nil {
		return nil, errors.New("the URL must be ses://REGION, such as ses://eu-west-1, with no query but configuration_set=NAME")
	}
	region, configurationSet := match[1], match[2]
	if config.Timeout < 0 {
		return nil, fmt.Errorf("the timeout must not be negative: Timeout is %v", config.Timeout)
	}
	if config.AWS == nil {
		loaded, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region))
		if err != nil {
			return nil, fmt.Errorf("cannot load the AWS configuration: %w", err)
		}
		config.AWS = &loaded
	}
	if config.AWS.Credentials == nil {
		return nil, errors.New("the AWS configuration has no source of credentials")
	}
	t := &Transport{credentials: config.AWS.Credentials, timeout: cmp.Or(config.Timeout, 2*time.Minute)}
	if configurationSet != "" {
		t.configurationSet = &configurationSet
	}
	t.client = sesv2.NewFromConfig(*config.AWS, func(o *sesv2.Options) {
		o.Region = region
		// After a lost response the SDK would retry silently, and each retry may send a duplicate.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok { // a custom client is left unchanged
			o.HTTPClient = client.WithTransportOptions(configureHTTPTransport)
		}
	})
	return t, nil
}

// configureHTTPTransport selects HTTP/1 with one connection per worker, as ctxconn requires.
func configureHTTPTransport(t *http.Transport) {
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = nil // cloning the SDK's transport has put h2 there
	}
	t.DialContext = ctxconn.WrapDialer(t.DialContext)
	t.MaxIdleConnsPerHost = math.MaxInt
}

// Limits returns the limits of SES: 40 MB, and no SMTPUTF8.
func (t *Transport) Limits() mail.Limits { return sesLimits }

// Send makes one attempt. A rejection is [later.Permanent] if it identifies the
// recipient or the message as its cause, a plain error if an address is not verified,
// and otherwise [later.Refused]. A failure to connect, 503, invalid credentials, and a
// paused or throttled account are [later.Unavailable]. A lost response, and any other
// 5xx, is [mail.ErrOutcomeUnknown].
func (t *Transport) Send(ctx context.Context, e mail.Envelope) error {
	if err := sesLimits.Check(e); err != nil {
		return later.Permanent(err)
	}
	ctx, unbind := ctxconn.BindRequest(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	if _, err := t.credentials.Retrieve(ctx); err != nil {
		// Omit err, which can quote the output of a credential process.
		return later.Unavailable(errors.New(`the AWS SDK got no credentials: "aws sts get-caller-identity" shows why`))
	}

	// Without FromEmailAddress, SES uses the From header, including its display name.
	input := &sesv2.SendEmailInput{
		Destination:          &types.Destination{ToAddresses: []string{e.To}},
		Content:              &types.EmailContent{Raw: &types.RawMessage{Data: e.Data}},
		ConfigurationSetName: t.configurationSet,
	}
	if id := later.JobFrom(ctx).ID; id != "" {
		input.EmailTags = []types.MessageTag{{Name: new(jobIDTag), Value: new(string(id))}}
	}
	// WroteRequest may be called after the response has arrived, so it cannot prove that nothing was sent.
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	if _, err := t.client.SendEmail(httptrace.WithClientTrace(ctx, trace), input); err != nil {
		return classifyError(err, sent.Load())
	}
	return nil
}
