package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
	"github.com/later-queue/later/internal/syncutil"
)

const maintenanceInterval = time.Second

// startMaintenance starts the background loops that run while the shard is owned: committing the group offset,
// and compacting the log.
func (s *shard) startMaintenance() {
	startLoop := func(work func(context.Context) (delay time.Duration)) {
		s.partition.store.startGoroutine(func() {
			for s.ownershipCtx.Err() == nil {
				syncutil.Sleep(s.ownershipCtx, work(s.ownershipCtx))
			}
		})
	}
	committedOffset := int64(offsetNotReady)
	startLoop(func(ctx context.Context) time.Duration {
		s.reportMirrorWarnings()
		if next := s.partition.mirror.currentState().NextOffset; next != committedOffset && s.commitGroupOffset(ctx) == nil {
			committedOffset = next
		}
		return maintenanceInterval
	})
	startLoop(func(ctx context.Context) time.Duration {
		if err := s.compactLogIfDue(ctx); err != nil && ctx.Err() == nil {
			s.subscription.reportWarning("cannot remove finished jobs from Kafka; will try again", err)
			return topicCheckInterval
		}
		return maintenanceInterval
	})
}

func (s *shard) reportMirrorWarnings() {
	m := s.partition.mirror
	m.mu.Lock()
	foreignCount, dataLossErr := m.foreignRecordCount, m.dataLossErr
	m.foreignRecordCount, m.dataLossErr = 0, nil
	m.mu.Unlock()
	s.subscription.reportWarning("Kafka has lost records that it had confirmed, so jobs may be missing or run again", dataLossErr)
	if foreignCount > 0 {
		s.subscription.reportWarning("records that Later did not write were set aside as skipped jobs", fmt.Errorf("%v had %d", s.partition, foreignCount))
	}
}

// commitGroupOffset commits the offset of the first job that is neither completed nor parked, for Kafka's lag
// tools, with a summary for [usageEstimator]. No job depends on it, so it may fail, expire or be reset.
func (s *shard) commitGroupOffset(ctx context.Context) error {
	p, q := s.partition, s.partition.queue
	offsetCommit := kmsg.NewOffsetCommitRequestTopicPartition()
	err := s.withReplica(ctx, func(r *sqlite.Replica) error {
		summary := usageSummary{Offset: p.mirror.currentState().NextOffset}
		state, _, err := r.ReadAdmissionState(nil)
		if err != nil {
			return err
		}
		summary.Usage = state.Usage
		offsetCommit.Partition, offsetCommit.Offset, offsetCommit.Metadata = p.number, summary.Offset, new(encodeSummary(summary))

		inbox, err := r.ListJobs(ctx, store.Query{Set: store.InboxJobs, Budget: store.Budget{Jobs: 1}})
		if len(inbox) > 0 {
			offsetCommit.Offset = min(offsetCommit.Offset, sqlite.PositionOfSeq(inbox[0].Cursor.Seq))
		}
		return err
	})
	if err != nil {
		return err
	}

	topic := kmsg.NewOffsetCommitRequestTopic()
	topic.Topic, topic.Partitions = q.logTopic, append(topic.Partitions, offsetCommit)
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = q.group, append(request.Topics, topic)
	request.MemberID, request.Generation = s.subscription.client.GroupMetadata()
	response, err := request.RequestWith(ctx, p.store.client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, result := range t.Partitions {
			err = kerr.ErrorForCode(result.ErrorCode)
		}
	}
	return err
}
