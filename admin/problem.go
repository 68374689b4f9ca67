package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
)

// A Problem is an error of the API, in the format of RFC 9457. With
// [errors.Is] it matches the error of the [Operator] that it represents.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code,omitempty"`
}

var errorKinds = append(httputil.ErrorKinds{
	httputil.MaybeStored, // first, because the same error may also wrap a rejection
	{Err: ErrNoQueue, Code: "no_queue", Status: http.StatusNotFound},
	{Err: later.ErrNotFound, Code: "no_job", Status: http.StatusNotFound},
	{Err: ErrState, Code: "wrong_state", Status: http.StatusConflict},
}, httputil.Rejections...)

func (p *Problem) Error() string { return p.Detail }

// Unwrap returns the error that the problem's code names, if any.
func (p *Problem) Unwrap() error {
	kind, _ := errorKinds.FindByCode(p.Code)
	return kind.Err
}

func newProblem(status int, format string, args ...any) *Problem {
	return (*Problem)(httputil.NewProblem(status, fmt.Sprintf(format, args...)))
}

func newInvalidError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", later.ErrInvalid, fmt.Sprintf(format, args...))
}

func convertToProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	kind, found := errorKinds.FindByError(err)
	if !found {
		kind.Status = http.StatusInternalServerError
	}
	problem := newProblem(kind.Status, "%v", err)
	problem.Code = kind.Code
	return problem
}

func (p *Problem) writeResponse(w http.ResponseWriter) { (*httputil.Problem)(p).WriteResponse(w) }
