package ses

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/send/internal/refusal"
	"github.com/later-queue/later/send/mail"
)

var (
	// After these statuses SES has not acted. After any other 5xx it may have.
	outageStatuses = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable}

	accountErrorCodes = []string{
		"TooManyRequestsException", "Throttling", "ThrottlingException", "LimitExceededException", "SendingPausedException",
		"AccountSuspendedException", "MailFromDomainNotVerifiedException", "NotFoundException",
	}
	// AWS may send these with status 400.
	authenticationErrorCodes = []string{
		"AccessDeniedException", "ExpiredToken", "ExpiredTokenException", "IncompleteSignature", "IncompleteSignatureException",
		"InvalidSignatureException", "NotAuthorized", "RequestExpired", "UnrecognizedClientException",
	}
)

// classifyError converts the SDK's error to a handler's result.
func classifyError(err error, requestWasSent bool) error {
	var status int
	if responseErr, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = responseErr.HTTPStatusCode()
	}
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return classifyAPIError(apiErr, status)
	}
	if slices.Contains(outageStatuses, status) { // with a body that the SDK cannot decode
		return later.Unavailable(fmt.Errorf("SES answered %d %s", status, http.StatusText(status)))
	}
	err = fmt.Errorf("no answer from SES: %w", redact.SanitizeNetworkError(err, "from SES"))
	if requestWasSent {
		return wrapOutcomeUnknown(err)
	}
	return later.Unavailable(err)
}

func classifyAPIError(apiErr smithy.APIError, status int) error {
	code, message := apiErr.ErrorCode(), apiErr.ErrorMessage()
	err := fmt.Errorf("SES answered %.100s: %.300s", code, message)
	switch {
	case code == "MessageRejected", code == "BadRequestException":
		return classifyRejection(err, message)
	case slices.Contains(accountErrorCodes, code):
		return later.Unavailable(err)
	}
	// Omit the message, because a signature error quotes the session token.
	err = fmt.Errorf("SES answered %.100s (status %d)", code, status)
	switch {
	case slices.Contains(outageStatuses, status), slices.Contains(authenticationErrorCodes, code):
		return later.Unavailable(err)
	case status >= http.StatusInternalServerError:
		return wrapOutcomeUnknown(err)
	case status == http.StatusBadRequest:
		return later.Refused(err)
	}
	return err
}

func classifyRejection(err error, message string) error {
	switch {
	case refusal.AccountPattern.MatchString(message):
		return later.Unavailable(err)
	case refusal.ConfigPattern.MatchString(message):
		return err // verifying the sender, or in the sandbox the recipient, resolves it
	case refusal.RecipientPattern.MatchString(message), refusal.MessagePattern.MatchString(message):
		return later.Permanent(err)
	}
	return later.Refused(err)
}

func wrapOutcomeUnknown(err error) error {
	return fmt.Errorf("%w, so the mail may arrive twice: %w", mail.ErrOutcomeUnknown, err)
}
