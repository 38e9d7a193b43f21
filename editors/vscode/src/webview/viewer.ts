/** The tile viewer's page. Everything that comes from the debugger is set as text, never as markup. */

import { type FromViewer, TILE_PAGE, type TileQuery, type TileWindow, type ToViewer } from "../protocol";

declare function acquireVsCodeApi(): { postMessage(message: FromViewer): void };

const MARKS: Record<string, string> = { masked: "masked off", undefined: "undefined", nan: "NaN or infinite" };
/** A vector is folded into rows of this many elements, so that a page of it can be seen at once. */
const VECTOR_FOLD = 8;

const extension = acquireVsCodeApi();
const part = (id: string) => document.getElementById(id) as HTMLElement;
const input = part("expression") as HTMLInputElement;
let shownExpression = "";

function element<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function range(start: number, count: number): number[] {
  return Array.from({ length: count }, (_, offset) => start + offset);
}

function showWhy(text: string): void {
  Object.assign(part("why"), { textContent: text, hidden: !text });
}

function cell(expression: string, tile: TileWindow, row: number, column: number): HTMLElement {
  const mark = tile.marks[row]?.[column] ?? "";
  const shown = element("td", tile.cells[row]?.[column], mark in MARKS ? mark : "");
  shown.style.setProperty("--heat", String(tile.heat[row]?.[column] ?? 0));
  const index = [...tile.leading, tile.row + row, tile.column + column].slice(-tile.shape.length);
  const indexed = `${/^\w+$/.test(expression) ? expression : `(${expression})`}[${index.join(", ")}]`;
  shown.title = `${indexed} = ${shown.textContent}${mark ? ` (${MARKS[mark] ?? mark})` : ""}`;
  shown.onclick = () => extension.postMessage({ why: indexed });
  return shown;
}

function table(expression: string, tile: TileWindow): HTMLElement {
  const width = tile.cells[0]?.length ?? 0;
  const isVector = tile.shape.length === 1;
  const columns = isVector ? range(0, Math.min(width, VECTOR_FOLD)) : range(tile.column, width);
  const result = element("table");
  const headings = columns.map((column) => element("th", isVector ? `+${column}` : `${column}`));
  result
    .createTHead()
    .insertRow()
    .append(element("th"), ...headings);
  const body = result.createTBody();
  const addRow = (label: number, row: number, columns: number[]) =>
    body.insertRow().append(element("th", `${label}`), ...columns.map((at) => cell(expression, tile, row, at)));
  if (isVector) {
    for (let first = 0; first < width; first += VECTOR_FOLD) {
      addRow(tile.column + first, 0, range(first, Math.min(VECTOR_FOLD, width - first)));
    }
  } else {
    for (const row of tile.cells.keys()) {
      addRow(tile.row + row, row, range(0, width));
    }
  }
  return result;
}

/** Arrows that move along an axis of `size` elements, `step` at a time. */
function pager(label: string, start: number, step: number, size: number, go: (start: number) => void): HTMLElement {
  const arrow = (text: string, name: string, to: number) => {
    const button = element("button", text);
    return Object.assign(button, { title: name, disabled: to < 0 || to >= size, onclick: () => go(to) });
  };
  const shown = step === 1 ? `${start}` : `${start}–${Math.min(start + step, size) - 1}`;
  const result = element("span");
  result.append(arrow("‹", "Previous", start - step), `${label} ${shown} of ${size}`, arrow("›", "Next", start + step));
  return result;
}

function pagers(expression: string, { shape, leading, row, column }: TileWindow): HTMLElement[] {
  const show = (change: Partial<TileQuery>) =>
    extension.postMessage({ show: { expression, leading, row, column, ...change } });
  const result = leading.map((index, axis) =>
    pager(`axis ${axis}:`, index, 1, shape[axis] ?? 1, (to) => show({ leading: leading.with(axis, to) })),
  );
  const [rows = 1, columns = 1] = [shape.at(-2), shape.at(-1)];
  if (rows > TILE_PAGE) {
    result.push(pager("rows", row, TILE_PAGE, rows, (to) => show({ row: to })));
  }
  if (columns > TILE_PAGE) {
    result.push(
      pager(shape.length > 1 ? "columns" : "elements", column, TILE_PAGE, columns, (to) => show({ column: to })),
    );
  }
  return result;
}

function legend(tile: TileWindow): HTMLElement[] {
  const present = new Set(tile.marks.flat());
  const keys = Object.entries(MARKS).filter(([mark]) => present.has(mark));
  return [...keys.map(([mark, words]) => element("span", words, mark)), element("span", "Click a value to trace it.")];
}

window.addEventListener("message", ({ data }: MessageEvent<ToViewer>) => {
  if ("why" in data) {
    showWhy(data.why);
    return;
  }
  // Tracing a tensor's element moves the debugger to its store, and the answer must outlast that redrawing.
  // So must an expression that is being typed.
  if (data.expression !== shownExpression) {
    showWhy("");
    input.value = data.expression;
  }
  shownExpression = data.expression;
  const tile = "tile" in data ? data.tile : undefined;
  part("type").textContent = tile?.type ?? "";
  part("summary").textContent = "tile" in data ? data.tile.summary : data.problem;
  part("controls").replaceChildren(...(tile ? pagers(data.expression, tile) : []));
  part("grid").replaceChildren(...(tile?.shape.length ? [table(data.expression, tile)] : []));
  part("legend").replaceChildren(...(tile?.shape.length ? legend(tile) : []));
});

input.onchange = () => extension.postMessage({ show: { expression: input.value.trim() } });
extension.postMessage({ ready: true });
