package compatibility

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/kafka"
)

// A kafkaBackend is dumped as the records of its topics, in JSON, so that the dump does
// not depend on a broker's file format.
type kafkaBackend struct {
	t       *testing.T
	cluster testserver.Kafka
	client  *kgo.Client
	admin   *kadm.Client
}

// The JSON keys of these four types are those of the dumps in testdata.
type topicDump struct {
	ID         string             `json:"ID"`
	Configs    map[string]*string `json:"Settings"`
	Partitions []partitionDump    `json:"Partitions"`
}

type partitionDump struct {
	StartOffset int64        `json:"Start"`
	Records     []recordDump `json:"Records"`
}

type recordDump struct {
	Key       []byte       `json:"Key"`
	Value     []byte       `json:"Value"`
	Headers   []headerDump `json:"Headers"`
	Timestamp time.Time    `json:"Time"`
}

type headerDump struct {
	Key   string `json:"Key"`
	Value []byte `json:"Value"`
}

func newRecordDump(source *kgo.Record) recordDump {
	dump := recordDump{Key: source.Key, Value: source.Value, Timestamp: source.Timestamp}
	for _, header := range source.Headers {
		dump.Headers = append(dump.Headers, headerDump(header))
	}
	return dump
}

func (r recordDump) toRecord(topic string, partition int32) *kgo.Record {
	restored := &kgo.Record{Topic: topic, Partition: partition, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp}
	for _, header := range r.Headers {
		restored.Headers = append(restored.Headers, kgo.RecordHeader(header))
	}
	return restored
}

func newKafkaBackend(t *testing.T) backend {
	cluster := testserver.StartFakeKafka(t)
	client := must(kgo.NewClient(kgo.SeedBrokers(strings.Split(cluster.Brokers, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond)))
	t.Cleanup(client.Close)
	return kafkaBackend{t, cluster, client, kadm.NewClient(client)}
}

func (b kafkaBackend) openBox() *later.Box {
	return must(kafka.Config{URL: b.cluster.URL(), Partitions: 2, Dir: b.t.TempDir()}.Open(b.t.Context(), discardLogs))
}

// compactQueue pushes large jobs through each partition until it has a snapshot.
func (b kafkaBackend) compactQueue(q *later.Queue[testJob]) {
	ctx := b.t.Context()
	pendingCount := must(q.Stats(ctx)).Pending
	for i := range 6 {
		must(q.Push(ctx, testJob{strings.Repeat("x", 6<<20)}, later.Key(fmt.Sprint("ballast", i%2*4))))
	}
	testutil.WaitUntil(b.t, "the large jobs", func() bool { return must(q.Stats(ctx)).Pending == pendingCount })
	testutil.WaitUntil(b.t, "the snapshots", func() bool {
		compacted := 0
		must(b.admin.ListStartOffsets(ctx)).Each(func(start kadm.ListedOffset) {
			if start.Offset > 0 && strings.Contains(start.Topic, ".jobs.") {
				compacted++
			}
		})
		return compacted == 2
	})
}

func (b kafkaBackend) dumpStore() []byte {
	ctx, topics := b.t.Context(), map[string]topicDump{}
	starts, ends := must(b.admin.ListStartOffsets(ctx)), must(b.admin.ListEndOffsets(ctx))
	for name, detail := range must(b.admin.ListTopics(ctx)) {
		frozen := topicDump{ID: detail.ID.String(), Configs: map[string]*string{}}
		for _, c := range must(b.admin.DescribeTopicConfigs(ctx, name))[0].Configs {
			if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				frozen.Configs[c.Key] = c.Value
			}
		}
		for partition := range int32(len(detail.Partitions)) {
			frozen.Partitions = append(frozen.Partitions, b.readPartition(name, partition, starts[name][partition].Offset, ends[name][partition].Offset))
		}
		topics[name] = frozen
	}
	return must(json.MarshalIndent(topics, "", " "))
}

func (b kafkaBackend) readPartition(name string, index int32, start, end int64) partitionDump {
	reader := must(kgo.NewClient(kgo.SeedBrokers(strings.Split(b.cluster.Brokers, ",")...), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: {index: kgo.NewOffset().At(start)}})))
	defer reader.Close()
	p := partitionDump{StartOffset: start}
	for next := start; next < end; {
		fetches := reader.PollFetches(b.t.Context())
		mustSucceed(fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset != next || r.Attrs.IsControl() {
				b.t.Fatalf("offset %d of %s could not be restored by producing", next, name)
			}
			p.Records, next = append(p.Records, newRecordDump(r)), next+1
		}
	}
	return p
}

func (b kafkaBackend) restoreStore(dump []byte) {
	ctx, topics := b.t.Context(), map[string]topicDump{}
	mustSucceed(json.Unmarshal(dump, &topics))
	var ids []string // pairs of old and new topic ID: the catalog stores the IDs, which the broker generates
	for name, frozen := range topics {
		created := must(b.admin.CreateTopic(ctx, int32(len(frozen.Partitions)), 3, frozen.Configs, name))
		ids = append(ids, frozen.ID, created.ID.String())
	}
	for name, frozen := range topics {
		for partition, p := range frozen.Partitions {
			var records []*kgo.Record
			for _, r := range append(make([]recordDump, p.StartOffset), p.Records...) { // padding preserves the offsets, which are part of job IDs
				if bytes.HasPrefix(r.Key, []byte("layout:")) {
					r.Value = []byte(strings.NewReplacer(ids...).Replace(string(r.Value)))
				}
				records = append(records, r.toRecord(name, int32(partition)))
			}
			mustSucceed(b.client.ProduceSync(ctx, records...).FirstErr())
			if p.StartOffset > 0 {
				var before kadm.Offsets
				before.AddOffset(name, int32(partition), p.StartOffset, -1)
				mustSucceed(must(b.admin.DeleteRecords(ctx, before)).Error())
			}
		}
	}
}
