package terminal

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return isatty.IsTerminal(f.Fd()) || isatty.IsCygwinTerminal(f.Fd()) }

// A Console writes progress, messages and prompts, separately from a command's output.
type Console struct {
	in  io.Reader // nil unless both input and output are terminals
	out io.Writer

	canRedraw       bool // out is a terminal that supports erasing a line
	progressVisible bool
	nextRedraw      time.Time
}

// redrawInterval is the minimum time between progress updates, and the delay before the first.
const redrawInterval = 200 * time.Millisecond

// NewConsole returns a console that shows progress if out is a terminal, and is interactive if in is one too.
func NewConsole(in, out *os.File) *Console {
	c := &Console{out: out, canRedraw: IsTerminal(out) && os.Getenv("TERM") != "dumb", nextRedraw: time.Now().Add(redrawInterval)}
	if IsTerminal(in) && IsTerminal(out) {
		c.in = in
	}
	return c
}

// ShowProgress replaces the progress line, at most once per redrawInterval.
func (c *Console) ShowProgress(line string) {
	if c.canRedraw && time.Now().After(c.nextRedraw) {
		_, _ = fmt.Fprintf(c.out, "\r%s\x1b[K", TruncateLine(line, 79))
		c.progressVisible, c.nextRedraw = true, time.Now().Add(redrawInterval)
	}
}

// ClearProgress erases the progress line.
func (c *Console) ClearProgress() {
	if c.progressVisible {
		_, _ = fmt.Fprint(c.out, "\r\x1b[K")
		c.progressVisible = false
	}
}

// PrintMessage writes text, escaped, with all lines but the first indented.
func (c *Console) PrintMessage(text string) {
	c.ClearProgress()
	_, _ = fmt.Fprintln(c.out, EscapeLines(text, "  "))
}

// IsInteractive reports whether [Console.Confirm] may be called.
func (c *Console) IsInteractive() bool { return c.in != nil }

// Confirm prints question, and reports whether the user enters "y" or "yes".
// It returns false on end of input or when ctx is canceled.
func (c *Console) Confirm(ctx context.Context, question string) bool {
	c.ClearProgress()
	_, _ = fmt.Fprintf(c.out, "%s [y/N] ", EscapeLine(question))
	answers := make(chan string, 1)
	go func() {
		if answer, err := bufio.NewReader(c.in).ReadString('\n'); err == nil {
			answers <- strings.ToLower(strings.TrimSpace(answer))
		}
		close(answers)
	}()
	select {
	case answer, answered := <-answers:
		if answered {
			return answer == "y" || answer == "yes"
		}
	case <-ctx.Done():
	}
	_, _ = fmt.Fprintln(c.out)
	return false
}
