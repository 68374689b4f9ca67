// Package refusal finds the cause of a mail provider's refusal in its text. Providers
// report account and configuration errors with the same codes as a rejected message.
package refusal

import "regexp"

var (
	// AccountPattern matches if the account is paused or throttled.
	AccountPattern = regexp.MustCompile(`(?i)sending (is )?(paused|suspended)|account (is |has been )?(paused|suspended)|sending (limit|quota)|throttl`)

	// ConfigPattern matches if the sender is not verified or not authorized.
	ConfigPattern = regexp.MustCompile(`(?i)not verified|verified sender|not authori[sz]ed|not have authority|` +
		`relay(ing)? (access )?(denied|not (permitted|allowed))|sender address rejected`)

	// RecipientPattern matches if the recipient does not exist.
	RecipientPattern = regexp.MustCompile(`(?i)(unknown|invalid|no such|bad) (local )?(user|recipient|mailbox)\b|` +
		`(user|recipient|mailbox) (is )?(unknown|not found|unavailable|does not exist)|unroute?able address`)

	// MessagePattern matches if the content, a header or the syntax of an address is the cause.
	MessagePattern = regexp.MustCompile(`(?i)\b(virus|malware|spam)\b|too (big|large|long)|message (size|length)|` +
		`(illegal|invalid|duplicate|missing|empty required) (address|header|file ?name|attachment|mime|domain name|final)|` +
		`(local address|domain) (contains|starts with|ends with)`)
)
