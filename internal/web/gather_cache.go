package web

import (
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

const (
	// maxEpisodes is divided among the nodes that one question asks.
	maxEpisodes = 1_000_000
	// These are rough sizes in memory. The report is one of eight rails, without episodes.
	episodeBytes, reportBytes = 200, 9000

	// The cache keeps the latest few rounds, and more while all together are small.
	minRoundsKept = 4
	maxCacheBytes = 8 << 20

	// windowGrid is what every window is widened to, so that nearly equal ones share their reports.
	windowGrid = 10 * time.Second
	// maxRoundGrowth is for how long nodes may join a round. It keeps a snapshot's reports close in time.
	maxRoundGrowth = 10 * time.Second
)

// roundKey is what the nodes are asked. It follows from one question alone, so sharing changes no answer.
type roundKey struct {
	since, until    time.Time // in UTC; until is zero for a window that reaches the present
	episodesPerNode int
}

func roundKeyOf(window api.Window, chosen, fleet int) roundKey {
	// The count is rounded up, so that questions about different nodes share their reports.
	nodes := min(fleet, (chosen+maxSampled-1)/maxSampled*maxSampled)
	key := roundKey{since: window.Since.UTC().Truncate(windowGrid), episodesPerNode: max(1, maxEpisodes/nodes)}
	until := window.Until.UTC().Add(windowGrid - time.Nanosecond).Truncate(windowGrid)
	if !window.Until.IsZero() && until.Before(time.Now()) {
		key.until = until
	}
	return key
}

// round is the answers that nodes gave to one request at about one time.
type round struct {
	roundKey
	began    time.Time
	answers  map[config.Peer]nodeAnswer
	episodes int
}

func (r *round) window() api.Window { return api.Window{Since: r.since, Until: r.until} }

func (r *round) bytes() int { return len(r.answers)*reportBytes + r.episodes*episodeBytes }

// answerCache holds what nodes have answered lately, for the questions that were waiting then.
// Its methods take earliest, the time from which on an answer is of use. The zero value is empty.
type answerCache struct {
	rounds   []*round                   // least recently used first
	silences map[config.Peer]nodeAnswer // those that hold for any round
	swept    time.Time                  // when all nodes were last asked, to find the silent ones
}

// reusableRound returns a round that has the answers of the peers or may still get them, or nil.
func (c *answerCache) reusableRound(key roundKey, peers []config.Peer, earliest time.Time) *round {
	at := slices.IndexFunc(c.rounds, func(r *round) bool { return r.roundKey == key && !r.began.Before(earliest) })
	if at < 0 {
		return nil
	}
	found := c.rounds[at]
	if time.Since(found.began) > maxRoundGrowth && len(c.unanswered(found, peers, earliest)) > 0 {
		return nil
	}
	c.rounds = append(slices.Delete(c.rounds, at, at+1), found)
	return found
}

func (c *answerCache) startRound(key roundKey) *round {
	c.dropRound(key)
	started := &round{roundKey: key, began: time.Now(), answers: map[config.Peer]nodeAnswer{}}
	c.rounds = append(c.rounds, started)
	return started
}

func (c *answerCache) dropRound(key roundKey) {
	c.rounds = slices.DeleteFunc(c.rounds, func(r *round) bool { return r.roundKey == key })
}

func (c *answerCache) answer(in *round, peer config.Peer, earliest time.Time) (answer nodeAnswer, known bool) {
	if answer, known = in.answers[peer]; known {
		return answer, true
	}
	return c.silences[peer], c.isSilent(peer, earliest)
}

func (c *answerCache) isSilent(peer config.Peer, earliest time.Time) bool {
	silent, known := c.silences[peer]
	return known && !silent.asked.Before(earliest)
}

func (c *answerCache) unanswered(in *round, peers []config.Peer, earliest time.Time) []config.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(peer config.Peer) bool {
		_, known := c.answer(in, peer, earliest)
		return known
	})
}

func (c *answerCache) addAnswer(in *round, peer config.Peer, answer nodeAnswer) {
	in.answers[peer] = answer
	if answer.report != nil {
		in.episodes += len(answer.report.Episodes)
	}
	c.noteSilence(peer, answer)
}

func (c *answerCache) noteSilence(peer config.Peer, answer nodeAnswer) {
	if c.silences == nil {
		c.silences = map[config.Peer]nodeAnswer{}
	}
	if answer.silentToAll {
		c.silences[peer] = answer
	} else if answer.report != nil {
		delete(c.silences, peer)
	}
}

// prune drops what is older than any question that still waits, and what there is no room for.
func (c *answerCache) prune() {
	maps.DeleteFunc(c.silences, func(_ config.Peer, a nodeAnswer) bool { return time.Since(a.asked) > answerTimeout })
	c.rounds = slices.DeleteFunc(c.rounds, func(r *round) bool {
		return time.Since(r.began) > answerTimeout || r.episodes > maxEpisodes
	})
	bytes := 0
	for _, r := range c.rounds {
		bytes += r.bytes()
	}
	for len(c.rounds) > minRoundsKept && bytes > maxCacheBytes {
		bytes -= c.rounds[0].bytes()
		c.rounds = slices.Delete(c.rounds, 0, 1)
	}
}
