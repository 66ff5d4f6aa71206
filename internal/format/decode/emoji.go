package decode

import (
	"strings"
	"unicode/utf8"
)

// A sender that shortens text by bytes may leave the start of an emoji. That is read as U+FFFD. Other
// invalid UTF-8 stays a fault, since it more likely shows that the input is in another encoding.

// emojiStart is the first two of the four bytes of an emoji.
const emojiStart = "\xF0\x9F"

// cutEmojiSize returns the size of the unfinished emoji that text starts with, or 0.
func cutEmojiSize(text string) int {
	if _, size := utf8.DecodeRuneInString(text); size > 1 || !strings.HasPrefix(text, emojiStart) {
		return 0
	}
	if len(text) > len(emojiStart) && !utf8.RuneStart(text[len(emojiStart)]) {
		return len(emojiStart) + 1
	}
	return len(emojiStart)
}

// mendEmojis replaces each unfinished emoji. It copies only text that is not valid.
func mendEmojis(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var mended strings.Builder
	for i := 0; i < len(text); i++ {
		if size := cutEmojiSize(text[i:]); size > 0 {
			mended.WriteRune(utf8.RuneError)
			i += size - 1
		} else {
			mended.WriteByte(text[i])
		}
	}
	return mended.String()
}
