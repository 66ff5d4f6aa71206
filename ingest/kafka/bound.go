package kafka

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/joinery/joinery/connector"
)

// The values of 'scan.startup.mode' and 'scan.bounded.mode'.
const (
	earliestOffset  = "earliest-offset"
	latestOffset    = "latest-offset"
	groupOffsets    = "group-offsets"
	atTimestamp     = "timestamp"
	specificOffsets = "specific-offsets"
	unbounded       = "unbounded"
)

// A bound is where reading starts or ends.
type bound struct {
	mode    string
	millis  int64
	offsets map[int32]int64
	// option, byDefault and usual are for errors.
	option, byDefault, usual string
}

func readEnd(options *connector.Options) bound {
	return readBound(options, "scan.bounded.", unbounded, unbounded)
}

func readBound(options *connector.Options, prefix, fallback, usual string) bound {
	b := bound{option: prefix + "mode", usual: usual}
	if _, ok := options.Lookup(b.option); !ok {
		b.byDefault = " by default"
	}
	b.mode = options.Choice(b.option, fallback, usual, latestOffset, groupOffsets, atTimestamp, specificOffsets)
	if key := prefix + "timestamp-millis"; b.mode == atTimestamp {
		options.Required(key)
		b.millis = options.Int(key, 0, 0, math.MaxInt64)
	} else {
		options.Ignore(key)
	}
	if key := prefix + specificOffsets; b.mode == specificOffsets {
		b.offsets = readSpecificOffsets(options, key)
	} else {
		options.Ignore(key)
	}
	return b
}

func readSpecificOffsets(options *connector.Options, key string) map[int32]int64 {
	pair, offsets := regexp.MustCompile(`^partition:(\d{1,9}),offset:(\d{1,18})$`), map[int32]int64{}
	for item := range strings.SplitSeq(strings.TrimSuffix(strings.Join(strings.Fields(options.Required(key)), ""), ";"), ";") {
		match := pair.FindStringSubmatch(item)
		if match == nil {
			options.Fail(key, "must be written like 'partition:0,offset:42;partition:1,offset:300'")
			break
		}
		number, _ := strconv.ParseInt(match[1], 10, 32)
		offsets[int32(number)], _ = strconv.ParseInt(match[2], 10, 64)
	}
	return offsets
}

// identity differs between bounds that may lead to different offsets.
func (b *bound) identity() string { return fmt.Sprint(b.mode, b.millis, b.offsets) }

// locate finds a bound in each partition. Where the bound does not say, as when the group has no offset, it takes
// the time otherwise, which is earliestTime or latestTime, or fails if that is zero.
func (r *reading) locate(ctx context.Context, b *bound, partitions []*partition, otherwise int64) (offsets map[*partition]int64, err error) {
	switch b.mode {
	case earliestOffset:
		return r.listOffsets(ctx, partitions, earliestTime)
	case latestOffset:
		return r.listOffsets(ctx, partitions, latestTime)
	case atTimestamp:
		// The ends are taken first, so that a record which arrives between the two requests is not passed over.
		return r.withFallback(ctx, partitions, latestTime, func() (map[*partition]int64, error) { return r.listOffsets(ctx, partitions, b.millis) })
	case specificOffsets:
		return r.withFallback(ctx, partitions, earliestTime, func() (map[*partition]int64, error) { return r.specified(ctx, b, partitions) })
	}
	if otherwise != 0 {
		return r.withFallback(ctx, partitions, otherwise, func() (map[*partition]int64, error) { return r.committed(ctx, partitions) })
	}
	if offsets, err = r.committed(ctx, partitions); err != nil {
		return nil, err
	}
	for _, p := range partitions {
		if _, ok := offsets[p]; !ok {
			return nil, fmt.Errorf("the group '%s' has no offset for %s; %s '%s' to 'earliest' or 'latest', or to set another '%s'",
				r.group, p, r.howToSet(), resetOption, b.option)
		}
	}
	return offsets, nil
}

func (r *reading) withFallback(ctx context.Context, partitions []*partition, fallback int64, find func() (map[*partition]int64, error)) (map[*partition]int64, error) {
	offsets, err := r.listOffsets(ctx, partitions, fallback)
	if err != nil {
		return nil, err
	}
	found, err := find()
	maps.Copy(offsets, found)
	return offsets, err
}

// specified gives a partition that the option leaves out the group's offset, as Flink does.
func (r *reading) specified(ctx context.Context, b *bound, partitions []*partition) (map[*partition]int64, error) {
	offsets, err := r.committed(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for number, offset := range b.offsets {
		p := r.partitions[partitionID{r.topics[0], number}]
		if p == nil {
			return nil, fmt.Errorf("the specific offsets of '%s' name partition %d, which topic '%s' does not have", b.option, number, r.topics[0])
		}
		offsets[p] = offset
	}
	return offsets, nil
}
