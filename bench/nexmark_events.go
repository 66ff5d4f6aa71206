package main

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// Each round of events has one person, then three auctions, then bids.
	eventsPerRound   = 50
	auctionsPerRound = 3
	firstID          = 1000
	// Bids go to the latest auctions, and sellers and bidders are the latest persons.
	openAuctions, activePersons = 100, 1000
	// hotSpan is how many ids go by before another one becomes the hot one.
	hotSpan  = 100
	channels = 10_000
	// shuffleSpan is how many consecutive events arrive in a random order.
	shuffleSpan = 300
	// watermarkDelay is that of nexmark/events.sql.
	watermarkDelay = 40 * time.Second
	timeLayout     = "2006-01-02 15:04:05.000"
)

var (
	// firstEventAt is just before midnight, so that even a small set spans two days.
	firstEventAt = time.Date(2025, time.March, 1, 23, 59, 30, 0, time.UTC)
	hotChannels  = []string{"Apple", "Google", "Facebook", "Baidu"}
	states       = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities       = []string{"Tucson", "Fresno", "Boise", "Salem", "Tacoma", "Casper", "Eugene", "Spokane"}
)

// An auctionSite makes Nexmark's events, the same ones every time. No two share a timestamp, so ordering by time leaves no ties.
type auctionSite struct {
	random *rand.Rand
	step   time.Duration // the event time between two events
	urls   []string      // by channel
}

func newAuctionSite(step time.Duration) auctionSite {
	s := auctionSite{random: rand.New(rand.NewPCG(1, 2)), step: step}
	for c := range channels {
		url := fmt.Sprintf("https://auctions.example/%s/%s/%s/item.htm?query=1", s.letters(5), s.letters(5), s.letters(5))
		if c >= len(hotChannels) && s.random.IntN(10) > 0 {
			url += fmt.Sprint("&channel_id=", c)
		}
		s.urls = append(s.urls, url)
	}
	return s
}

// bodies gives so many events as NDJSON, a post's worth at a time. Each body is valid until the next.
func (s auctionSite) bodies(count int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var body []byte
		for first := 0; first < count; first += shuffleSpan {
			for i, offset := range s.random.Perm(min(shuffleSpan, count-first)) {
				body = s.appendEvent(body, first+offset)
				if made := first + i + 1; made%eventsPerPost != 0 && made < count {
					continue
				}
				if !yield(body) {
					return
				}
				body = body[:0]
			}
		}
	}
}

// closingEvent has a time that closes every window. It is of no kind, so no query selects it.
func (s auctionSite) closingEvent(count int) []byte {
	return fmt.Appendf(nil, `{"event_type":3,"ts":%q}`+"\n", s.timeOf(count+int(time.Hour/s.step)))
}

func (s auctionSite) appendEvent(to []byte, n int) []byte {
	round, place := n/eventsPerRound, n%eventsPerRound
	switch {
	case place == 0:
		return fmt.Appendf(to, `{"event_type":0,"ts":%q,"person":{"id":%d,"name":"%s %s","email":"%s@%s.example",`+
			`"credit_card":"%016d","city":%q,"state":%q,"extra":%q}}`+"\n",
			s.timeOf(n), firstID+round, s.letters(5), s.letters(7), s.letters(7), s.letters(5),
			s.random.Int64N(1e16), s.oneOf(cities), s.oneOf(states), s.letters(120))
	case place <= auctionsPerRound:
		// On average, it lasts until openAuctions more have begun.
		lasts, initial := 1+s.random.IntN(2*openAuctions*eventsPerRound/auctionsPerRound), s.price()
		return fmt.Appendf(to, `{"event_type":1,"ts":%q,"auction":{"id":%d,"item_name":%q,"description":%q,`+
			`"initial_bid":%d,"reserve":%d,"expires":%q,"seller":%d,"category":%d,"extra":%q}}`+"\n",
			s.timeOf(n), firstID+round*auctionsPerRound+place-1, s.letters(12), s.letters(50),
			initial, initial+s.price(), s.timeOf(n+lasts), s.id(round, activePersons, 0.75, 0), 10+s.random.IntN(5), s.letters(390))
	}
	c := s.random.IntN(len(hotChannels))
	channel := hotChannels[c]
	if s.random.IntN(2) == 0 {
		c = len(hotChannels) + s.random.IntN(channels-len(hotChannels))
		channel = fmt.Sprint("channel-", c)
	}
	return fmt.Appendf(to, `{"event_type":2,"ts":%q,"bid":{"auction":%d,"bidder":%d,"price":%d,"channel":%q,"url":%q,"extra":%q}}`+"\n",
		s.timeOf(n), s.id((round+1)*auctionsPerRound-1, openAuctions, 0.5, 0), s.id(round, activePersons, 0.75, 1),
		s.price(), channel, s.urls[c], s.letters(68))
}

// id picks the hot id with the given chance, and otherwise one of the most recent, or one just about to appear.
func (s auctionSite) id(latest, recent int, hotChance float64, hotOffset int) int {
	const ahead = 10
	if s.random.Float64() < hotChance {
		return firstID + latest/hotSpan*hotSpan + hotOffset
	}
	recent = min(recent, latest+1)
	return firstID + latest + 1 - recent + s.random.IntN(recent+ahead)
}

// price is from 100 to 100 million cents, with as many in each power of ten. It keeps to integers, which every processor rounds alike.
func (s auctionSite) price() int {
	least := int(math.Pow10(2 + s.random.IntN(6)))
	return least + s.random.IntN(9*least)
}

func (s auctionSite) timeOf(n int) string {
	return firstEventAt.Add(time.Duration(n) * s.step).Format(timeLayout)
}

func (s auctionSite) oneOf(choices []string) string { return choices[s.random.IntN(len(choices))] }

// letters returns text of about the given length.
func (s auctionSite) letters(about int) []byte {
	text := make([]byte, about-about/5+s.random.IntN(2*(about/5)+1))
	for i := range text {
		text[i] = 'a' + byte(s.random.IntN(26))
	}
	return text
}

// sideInput returns the CSV table that q13 looks up.
func sideInput() (csv []byte) {
	for id := range 10_000 {
		csv = fmt.Appendf(csv, "%d,label-%d\n", id, id)
	}
	return csv
}
