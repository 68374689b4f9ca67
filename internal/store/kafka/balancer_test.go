package kafka

import (
	"fmt"
	"reflect"
	"testing"
)

func TestAssignPartitionsIsBalancedAndSticky(t *testing.T) {
	t.Parallel()
	for expected, members := range map[string][]memberMetadata{
		"[[0 1 2 3 4]]":       {{}},
		"[[3 4] [0 1 2]]":     {{}, {Partitions: []int32{0, 1, 2, 3, 4}}},
		"[[4 3] [0 1] [2]]":   {{Partitions: []int32{4, 3}}, {Partitions: []int32{0, 1}}, {Partitions: []int32{1, 9}}},
		"[[] [3 4 0 1 2]]":    {{Partitions: []int32{0, 1, 2}, Leaving: true}, {Partitions: []int32{3, 4}}},
		"[[0 1] [2]]":         {{Partitions: []int32{0, 1}, Leaving: true}, {Partitions: []int32{2}, Leaving: true}},
		"[[] [4 0 1 2 3] []]": {{Exclusive: true}, {Partitions: []int32{4}}, {}},
	} {
		if actual := fmt.Sprint(assignPartitions(5, members)); actual != expected {
			t.Errorf("%+v: assigned %s, expected %s", members, actual, expected)
		}
	}
}

func TestMemberMetadataMatchesGoldenJSON(t *testing.T) {
	t.Parallel()
	for expected, metadata := range map[string]memberMetadata{
		`{"has":[0,0,0,0],"exclusive":true,"v2":{"has":[1]}}`:                                          {Partitions: []int32{1}},
		`{"has":[1],"leaving":true,"exclusive":true,"v2":{"has":[1],"leaving":true,"exclusive":true}}`: {Partitions: []int32{1}, Leaving: true, Exclusive: true},
	} {
		if actual := string(encodeMemberMetadata(metadata, 2)); actual != expected {
			t.Errorf("encoded %s, expected %s", actual, expected)
		}
		if actual := decodeMemberMetadata([]byte(expected)); !reflect.DeepEqual(actual, metadata) {
			t.Errorf("%s decoded as %+v", expected, actual)
		}
	}
}

func TestFormat1MemberIsAssignedNoPartition(t *testing.T) {
	t.Parallel()
	userData := [][]byte{
		[]byte(`{"has":[0,1,2,3]}`),
		encodeMemberMetadata(memberMetadata{}, 4),
		encodeMemberMetadata(memberMetadata{Partitions: []int32{3}}, 4),
	}
	decodeAsFormat1 := func(data []byte) memberMetadata {
		metadata, err := decodeJSON[memberMetadata](data)
		if err != nil {
			t.Fatal(err)
		}
		return metadata
	}
	for expected, decode := range map[string]func([]byte) memberMetadata{
		"[[] [1 2] [3 0]]":  decodeMemberMetadata,
		"[[] [] [0 1 2 3]]": decodeAsFormat1, // a format 1 leader has the same assignPartitions
	} {
		if actual := fmt.Sprint(assignPartitions(4, convertSlice(userData, decode))); actual != expected {
			t.Errorf("assigned %s, expected %s", actual, expected)
		}
	}
}
