package main

import (
	"strings"
	"testing"
	"time"
)

func TestDeliveryCheckerDetectsViolations(t *testing.T) {
	p := payloads{[]byte("body")}
	for expected, arrivals := range map[string][][]byte{
		"never handled":    {p.buildPayload(0), p.buildPayload(1)},
		"delivered before": {p.buildPayload(1), p.buildPayload(2), p.buildPayload(0)},
		"twice":            {p.buildPayload(0), p.buildPayload(0), p.buildPayload(1)},
		"never pushed":     {p.buildPayload(0), p.buildPayload(1), append(p.buildPayload(2), '!')},
	} {
		l := newDeliveryChecker(p, 3, 2)
		for _, payload := range arrivals {
			if err := l.recordDelivery(t.Context(), payload); err != nil {
				t.Fatal(err)
			}
		}
		if err := l.waitForDeliveries(10 * time.Millisecond); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
