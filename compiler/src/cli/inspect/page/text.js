// Elements and figures. Whatever is not already an element becomes a text node, and so is never markup.

/** Spells out the characters that would hide or reorder the text around them. */
function printable(text) {
  const spelled = c => `\\u{${c.codePointAt(0).toString(16)}}`;
  return String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, spelled);
}

/** Sets attributes, or listeners where they are functions, and appends the children that there are. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(printable(child));
  }
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const add = (id, ...children) => fill(document.getElementById(id), {}, children);
const quiet = (...children) => html('p', { class: 'quiet' }, children);

/** Three significant digits, in the largest of `units`, each `base` times the last, that fits. */
function scaled(value, base, units) {
  if (value == null) return '–';
  let unit = 0;
  for (; value >= base && unit + 1 < units.length; unit++) value /= base;
  return `${value.toFixed(unit === 0 ? 0 : Number(value < 100) + Number(value < 10))} ${units[unit]}`.trim();
}

const duration = ms => scaled(ms == null ? null : ms * 1e6, 1000, ['ns', 'µs', 'ms', 's']);
const size = bytes => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB']);
const amount = count => scaled(count, 1000, ['', 'k', 'M', 'G', 'T']);
const percent = share => (share == null ? '–' : `${(share * 100).toFixed(1)}%`);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
const sum = numbers => numbers.reduce((total, number) => total + (number ?? 0), 0);
const greatest = (numbers, least = 0) => numbers.reduce((most, number) => Math.max(most, number ?? least), least);

/** At most `length` characters, losing the end. */
function clipped(text, length) {
  const characters = [...printable(text)];
  return characters.length > length ? `${characters.slice(0, length - 1).join('')}…` : characters.join('');
}
