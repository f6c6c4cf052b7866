/** What a kind of character costs, in hundredths of a token: to open a run, and to extend one. */
interface Kind {
  readonly opens: number;
  readonly extends: number;
}

const letter: Kind = { opens: 75, extends: 11 };
const capital: Kind = { opens: 30, extends: 35 };
const digit: Kind = { opens: 120, extends: 34 };
const space: Kind = { opens: 0, extends: 8 };
const lineBreak: Kind = { opens: 70, extends: 10 };
const punctuation: Kind = { opens: 100, extends: 30 };
/** Characters of two bytes in UTF-8: accented Latin, Greek, Cyrillic, Hebrew, Arabic. */
const narrow: Kind = { opens: 80, extends: 42 };
/**
 * Characters of more bytes: Chinese, Japanese, Korean, the scripts of India, symbols, each half of
 * an emoji.
 */
const wide: Kind = { opens: 100, extends: 90 };

function kindOf(code: number): Kind {
  if (code >= 0x800) return wide;
  if (code >= 0x80) return narrow;
  if (code >= 0x61 && code <= 0x7a) return letter;
  if (code >= 0x41 && code <= 0x5a) return capital;
  if (code >= 0x30 && code <= 0x39) return digit;
  if (code === 0x20 || code === 0x09) return space;
  if (code === 0x0a || code === 0x0d) return lineBreak;
  return punctuation;
}

/**
 * Guesses how many tokens a model will count in `text`, leaning high. Tokenizers cut text where
 * the kind of character changes, and cut long runs again, so both have a price here.
 * `npm run bench:estimate` measures the error.
 */
export function estimateTokens(text: string): number {
  let hundredths = 0;
  let previous: Kind | undefined;
  for (let index = 0; index < text.length; index++) {
    const kind = kindOf(text.charCodeAt(index));
    hundredths += kind === previous ? kind.extends : kind.opens;
    previous = kind;
  }
  return Math.ceil(hundredths / 100);
}
