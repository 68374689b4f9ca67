package sqlite

import (
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
)

// A readAhead prefetches the next inbox page while the owner commits. Only a skip or an expiry can
// change a job that the owner has not yet received, so only those invalidate the page.
type readAhead struct {
	after  store.Seq
	budget store.Budget
	page   chan []store.Entry // nil if none is being read
}

// wrapReader returns a reader that serves the prefetched page if it matches the request, and
// prefetches the next.
func (r *readAhead) wrapReader(read cursor.Reader) cursor.Reader {
	return func(after store.Seq, budget store.Budget) (entries []store.Entry, err error) {
		if r.page != nil && r.after == after && r.budget == budget {
			entries = <-r.page
		}
		r.discardPage()
		// A partial page may lack jobs appended since it was read.
		if !exhaustsBudget(entries, budget) {
			if entries, err = read(after, budget); err != nil || !exhaustsBudget(entries, budget) {
				return entries, err
			}
		}
		page, last := make(chan []store.Entry, 1), entries[len(entries)-1].Seq
		*r = readAhead{after: last, budget: budget, page: page}
		go func() {
			next, _ := read(last, budget) // after an error the page is partial, so it is read again
			page <- next
		}()
		return entries, nil
	}
}

func (r *readAhead) discardPage() { r.page = nil }

func exhaustsBudget(entries []store.Entry, budget store.Budget) bool {
	for i := range entries {
		budget.Consume(entries[i].Size())
	}
	return budget.IsExhausted()
}
