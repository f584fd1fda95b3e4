// Marks the words in which two outputs differ, by their longest common subsequence.

const MOST_COMPARISONS = 4_000_000; // past this, all between the common start and end is marked

// Scripts without spaces are compared character by character.
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[\p{L}\p{M}\p{N}_]+|\s+|./gsu;

// For each word of `before` and of `after`, whether the other text has it too.
function sharedWords(before, after) {
  const shared = [before, after].map((words) => new Uint8Array(words.length));
  const share = (i, j) => (shared[0][i] = shared[1][j] = 1);
  let [start, rows, columns] = [0, before.length, after.length];
  while (rows && columns && before[start] === after[start]) {
    share(start, start++);
    rows--, columns--;
  }
  while (rows && columns && before[start + rows - 1] === after[start + columns - 1]) {
    share(start + --rows, start + --columns);
  }
  if (rows * columns > MOST_COMPARISONS) return shared;

  const same = (i, j) => before[start + i] === after[start + j];
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j)
        ? longest[i + 1][j + 1] + 1
        : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns; ) {
    if (same(i, j)) share(start + i++, start + j++);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return shared;
}

function markedNodes(words, shared, tag) {
  const stretches = [];
  words.forEach((word, at) => {
    // A space between two marked words is marked too, so that a phrase reads as one change.
    const bridges = !word.trim() && shared[at - 1] === 0 && shared[at + 1] === 0;
    const marked = !shared[at] || bridges;
    if (stretches.at(-1)?.marked === marked) stretches.at(-1).text += word;
    else stretches.push({ marked, text: word });
  });
  return stretches.map(({ marked, text }) =>
    marked ? Object.assign(document.createElement(tag), { textContent: text }) : text,
  );
}

function markDifferences(before, after) {
  const words = [before, after].map((element) => element.textContent.match(WORD) ?? []);
  const shared = sharedWords(...words);
  before.replaceChildren(...markedNodes(words[0], shared[0], "del"));
  after.replaceChildren(...markedNodes(words[1], shared[1], "ins"));
}
