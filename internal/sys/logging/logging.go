// Package logging makes the daemon's logger, which never blocks and suits systemd's journal.
package logging

import (
	"bytes"
	"fmt"
	"io"

	"github.com/coreos/go-systemd/v22/journal"
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// New returns a logger and its queue, which the caller closes. The format is "text" or "json".
func New(stderr io.Writer, level, format string) (*zap.Logger, *Queue, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil {
		return nil, nil, err
	}
	toJournal, _ := journal.StderrIsJournalStream() // a malformed JOURNAL_STREAM is not systemd's
	encoder := newEncoder(format, toJournal)
	unqueued := zap.New(zapcore.NewCore(encoder, zapcore.AddSync(stderr), zapcore.WarnLevel))
	queue := newQueue(stderr, func(lines uint64) {
		unqueued.Warn("dropped log lines, since standard error did not take them", zap.Uint64("lines", lines))
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(queue), threshold)), queue, nil
}

func newEncoder(format string, toJournal bool) zapcore.Encoder {
	encoding := zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "msg", ConsoleSeparator: " ",
		EncodeTime: zapcore.ISO8601TimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	}
	encode := zapcore.NewConsoleEncoder
	if format == "json" {
		encode = zapcore.NewJSONEncoder
	}
	if !toJournal {
		return encode(encoding)
	}
	encoding.TimeKey = zapcore.OmitKey // the journal stamps each line
	return journalEncoder{encode(encoding)}
}

// journalEncoder starts every line with its priority, which the journal strips.
// The journal makes an entry of each line, so a message of two lines needs two.
type journalEncoder struct{ zapcore.Encoder }

func (e journalEncoder) Clone() zapcore.Encoder { return journalEncoder{e.Encoder.Clone()} }

func (e journalEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	encoded, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	lines := bytes.Clone(encoded.Bytes())
	encoded.Reset()
	for line := range bytes.Lines(lines) {
		fmt.Fprintf(encoded, "<%d>%s", priority(entry.Level), line)
	}
	return encoded, nil
}

func priority(level zapcore.Level) journal.Priority {
	switch {
	case level <= zapcore.DebugLevel:
		return journal.PriDebug
	case level == zapcore.InfoLevel:
		return journal.PriInfo
	case level == zapcore.WarnLevel:
		return journal.PriWarning
	default:
		return journal.PriErr
	}
}
