package kafka

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// memberMetadata is what a member sends to the group leader when it joins.
type memberMetadata struct {
	Partitions []int32 `json:"has"`
	Leaving    bool    `json:"leaving,omitempty"`
	Exclusive  bool    `json:"exclusive,omitempty"`
}

// A wireMember is the user data of a JoinGroup request. A format 1 member reads and writes only the embedded fields.
//
// It cannot read a partition that has a format 2 commit, so it must be assigned none while a newer
// member is in the group, whichever of them is the group's leader.
type wireMember struct {
	memberMetadata
	V2 *memberMetadata `json:"v2,omitempty"`
}

// encodeMemberMetadata makes a format 1 leader assign all partitions to one format 2 member. That leader
// gives them to the member that has the most if any member is exclusive, so the embedded fields claim both.
func encodeMemberMetadata(metadata memberMetadata, partitionCount int) []byte {
	w := wireMember{memberMetadata: metadata, V2: &metadata}
	if !metadata.Leaving {
		w.memberMetadata = memberMetadata{Partitions: make([]int32, partitionCount+1+len(metadata.Partitions)), Exclusive: true}
	}
	data, _ := json.Marshal(w) // integers and booleans cannot fail
	return data
}

// decodeMemberMetadata treats a format 1 member, or one with malformed data, as leaving.
func decodeMemberMetadata(data []byte) memberMetadata {
	w, err := decodeJSON[wireMember](data)
	if err != nil || w.V2 == nil {
		return memberMetadata{Partitions: w.Partitions, Leaving: true}
	}
	return *w.V2
}

// assignPartitions returns the partitions for each of members. It balances them evenly and moves as few as
// possible. If any member that is not leaving is exclusive, one member gets all of them.
func assignPartitions(partitionCount int, members []memberMetadata) [][]int32 {
	assignments := make([][]int32, len(members))
	var eligible []int
	for i, metadata := range members {
		if !metadata.Leaving {
			eligible = append(eligible, i)
		}
	}
	if len(eligible) == 0 { // all members are leaving, so each keeps its partitions to drain them
		for i, metadata := range members {
			assignments[i] = metadata.Partitions
		}
		return assignments
	}
	slices.SortStableFunc(eligible, func(a, b int) int { return cmp.Compare(len(members[b].Partitions), len(members[a].Partitions)) })
	if slices.ContainsFunc(eligible, func(i int) bool { return members[i].Exclusive }) {
		eligible = eligible[:1]
	}

	isAssigned := make([]bool, partitionCount)
	all := make([]int32, partitionCount)
	for number := range all {
		all[number] = int32(number)
	}
	assignUpToQuota := func(candidates func(taker int) []int32) {
		for rank, i := range eligible {
			quota := (partitionCount + len(eligible) - 1 - rank) / len(eligible)
			for _, number := range candidates(i) {
				if len(assignments[i]) < quota && slices.Contains(all, number) && !isAssigned[number] {
					assignments[i], isAssigned[number] = append(assignments[i], number), true
				}
			}
		}
	}
	assignUpToQuota(func(i int) []int32 { return members[i].Partitions })
	assignUpToQuota(func(int) []int32 { return all })
	return assignments
}

// A balancer adapts [assignPartitions] to [kgo.GroupBalancer]. franz-go's balancers support neither a draining
// member nor an exclusive one.
type balancer struct {
	queue       *queue
	getMetadata func() memberMetadata
}

func (balancer) ProtocolName() string { return "later" }

// IsCooperative is false because a rebalance revokes nothing: it decides who should own a partition, and the
// claims in the log decide who does.
func (balancer) IsCooperative() bool { return false }

func (b balancer) JoinGroupMetadata(topics []string, _ map[string][]int32, _ int32) []byte {
	metadata := kmsg.NewConsumerMemberMetadata()
	metadata.Topics = topics
	metadata.UserData = encodeMemberMetadata(b.getMetadata(), len(b.queue.partitions))
	return metadata.AppendTo(nil)
}

func (balancer) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	return kgo.ParseConsumerSyncAssignment(assignment)
}

func (b balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	group, err := kgo.NewConsumerBalancer(b, members)
	return group, map[string]struct{}{b.queue.logTopic: {}}, err
}

func (b balancer) Balance(group *kgo.ConsumerBalancer, _ map[string]int32) kgo.IntoSyncAssignment {
	members := make([]memberMetadata, len(group.Members()))
	for i := range members {
		_, metadata := group.MemberAt(i)
		members[i] = decodeMemberMetadata(metadata.UserData)
	}
	plan := group.NewPlan()
	for i, partitions := range assignPartitions(len(b.queue.partitions), members) {
		if member, _ := group.MemberAt(i); len(partitions) > 0 {
			plan.AddPartitions(member, b.queue.logTopic, partitions)
		}
	}
	return plan
}
