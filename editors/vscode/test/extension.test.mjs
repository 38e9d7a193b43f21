/** The extension as a user meets it. Needs code-server, chromium and an activated environment with tilekit. */

import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { after, test } from "node:test";
import { Workbench } from "./workbench.mjs";

const scratch = mkdtempSync(path.join(tmpdir(), "tilekit-vscode-"));
const SOURCE = ".editor-group-container:has([data-uri$='softmax.py'])";
const IR = ".editor-group-container:has([data-uri^='tilekit-ir'])";
const LINKED = ".view-overlays [class*=TextEditorDecorationType]";
const SETTINGS = { "files.autoSave": "off", "debug.internalConsoleOptions": "neverOpen" };
/** The window that the last test left fit for another, if it did. */
let code;

/** With SCREENSHOTS set to a folder, keeps pictures for the documentation there. */
async function photograph(name) {
  if (process.env.SCREENSHOTS) {
    await code.page.mouse.move(0, 0);
    await code.page.waitForTimeout(1500);
    await code.page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
  }
}

async function openWindow() {
  const root = mkdtempSync(path.join(scratch, "window-"));
  const [folder, home] = [path.join(root, "my kernels"), path.join(root, "home")];
  cpSync(path.join(import.meta.dirname, "project"), folder, { recursive: true });
  const cells = [
    "%load_ext tilekit\nimport triton\nimport triton.language as tl",
    "@triton.jit\ndef fill(x):\n    tl.store(x + tl.arange(0, 3), 0)",
  ].map((source) => ({ cell_type: "code", source, metadata: {}, outputs: [], execution_count: null }));
  const notebook = { cells, metadata: { language_info: { name: "python" } }, nbformat: 4, nbformat_minor: 2 };
  writeFileSync(path.join(folder, "cells.ipynb"), JSON.stringify(notebook));
  cpSync(path.join(import.meta.dirname, "rival"), path.join(home, "extensions", "rival"), { recursive: true });
  code = new Workbench();
  await code.start(home, folder, SETTINGS);
}

async function closeWindow() {
  const closing = code;
  code = undefined;
  await closing?.stop();
}

/** A window is slow to open, so tests share one. A failure may leave it in any state, so the next test gets another. */
function testInWindow(name, run) {
  test(name, async (context) => {
    try {
      await run();
    } catch (error) {
      try {
        context.diagnostic(await code.page.locator("body").innerText());
        await photograph(`failed - ${name}`);
      } catch {
        context.diagnostic("The window cannot be read.");
      }
      await closeWindow();
      throw error;
    }
  });
}

/** Starts in softmax.py, in a trusted folder. It must leave the file as it was, and no debugger running. */
function step(name, run) {
  testInWindow(name, async () => {
    if (!code) {
      await openWindow();
      await code.click(".monaco-button", "Yes, I trust");
    }
    await code.open("softmax.py");
    await code.see(".codelens-decoration", "Debug");
    await run();
  });
}

async function revert() {
  await code.command("Revert File");
  await code.page.locator(".tab.dirty").waitFor({ state: "detached" });
}

/** F2 and F5 go to tilekit once it has heard that the cursor is in a kernel. A blank button of the rival's shows that. */
async function enterKernel(line, column) {
  const sign = code.page.locator(".editor-actions [aria-label='Cursor in a Kernel']");
  await code.goTo(1);
  await sign.waitFor({ state: "detached" });
  await code.goTo(line, column);
  await sign.waitFor({ state: "attached" });
}

async function setBreakpoint() {
  await code.page.keyboard.press("F9");
  await code.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint").waitFor();
}

async function debugTo(line) {
  await enterKernel(line);
  await setBreakpoint();
  await code.page.keyboard.press("F5");
  await stoppedAt(line);
}

function stoppedAt(line) {
  return code.see(".debug-call-stack .line-number", new RegExp(`^${line}(:|$)`));
}

async function stopDebugging() {
  await code.close(".debug-toolbar .codicon-debug-stop", ".debug-toolbar");
  await code.command("Remove All Breakpoints");
  await code.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint").waitFor({ state: "detached" });
}

async function switchProgram(index) {
  await code.click(".statusbar-item", /program \(/);
  await code.page.locator(".quick-input-box input").fill(`${index}`);
  await code.page.keyboard.press("Enter");
  await code.see(".statusbar-item", `program (${index}, 0, 0)`);
}

async function showIr() {
  if (await code.page.locator(".part.sidebar").isVisible()) {
    await code.command("Close Primary Side Bar");
  }
  await code.clickLens("IR", ".tab", "Kernel IR");
}

async function chooseIr(stageOrTarget) {
  await code.click(".statusbar-item", / for sm_/);
  await code.click(".quick-input-list .monaco-list-row", stageOrTarget);
  await code.see(".statusbar-item:has(.codicon-layers)", stageOrTarget);
}

function viewer() {
  return code.page.frameLocator("iframe.webview").frameLocator("#active-frame");
}

/** The first value's cell, once the viewer shows this expression. */
async function viewTile(expression) {
  await viewer().locator("#expression").fill(expression);
  await viewer().locator("#expression").press("Enter");
  return viewer().locator(`td[title*='${expression}']`).first();
}

after(async () => {
  await closeWindow();
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});

testInWindow("nothing starts until the folder is trusted", async () => {
  await closeWindow();
  await openWindow();
  await code.click(".monaco-button", "No, I don't");
  await code.open("softmax.py");
  await code.command("Show IR Beside");
  await code.see(".notification-list-item-message", /Trust this workspace.*remote settings/);
  await code.command("Clear All Notifications");

  await code.command("Manage Workspace Trust");
  await code.click(".workspace-trust-editor .monaco-button", "Trust");
  await code.page.keyboard.press("Escape");
  await code.open("softmax.py");
  await code.see(".codelens-decoration", "Debug");
});

step("a mistake is underlined, and its quick fix removes it", async () => {
  await code.goTo(9, 16);
  await code.page.keyboard.insertText("r");
  await code.page.locator(".squiggly-error").first().waitFor({ state: "attached" });
  await code.openQuickFixes("arange");
  await code.page.keyboard.press("Enter");
  await code.page.locator(".squiggly-error").first().waitFor({ state: "detached" });
  await code.see(".view-line", /col.*tl\.arange/);
  await revert();
});

step("a warning's fix is listed above the comment that silences it", async () => {
  await code.goTo(14, 1);
  await code.page.keyboard.press("End");
  await code.page.keyboard.press("ArrowLeft");
  await code.press("Backspace", ", mask=live".length);
  await code.page.locator(".squiggly-warning").first().waitFor({ state: "attached" });
  await code.openQuickFixes("Ignore missing-mask");
  await code.see(".action-widget .monaco-list-row.focused", /Add.*mask=live/);
  await code.page.keyboard.press("Enter");
  await code.page.locator(".squiggly-warning").first().waitFor({ state: "detached" });
  await revert();
});

step("signature help marks the parameter at the cursor", async () => {
  await code.goTo(13, 29);
  await code.command("Trigger Parameter Hints");
  await code.see(".parameter-hints-widget .parameter.active", "axis");
  await code.page.keyboard.press("Escape");
});

step("the cursor links source and IR both ways", async () => {
  await showIr();
  await code.see(`${IR} .view-line`, "tt.");
  await chooseIr("PTX");
  await code.see(`${IR} .view-line`, ".b32");

  await code.click(`${SOURCE} .view-line`, "tl.exp");
  await code.click(`${IR} .view-line`, "ex2.approx");
  await code.page.waitForFunction(
    ([source, linked]) => {
      const top = (element) => element?.getBoundingClientRect().top;
      const lines = [...document.querySelectorAll(`${source} .view-line`)];
      const marked = top(document.querySelector(`${source} ${linked}`));
      return lines.find((line) => top(line) === marked)?.textContent.includes("tl.exp");
    },
    [SOURCE, LINKED],
  );
  await code.close(".tab:has-text('Kernel IR') .codicon-close", ".tab:has-text('Kernel IR')");
});

step("hover gives the type, and the layout once compiled", async () => {
  await showIr();
  await chooseIr("PTX");
  await code.click(`${SOURCE} .view-line`, "tl.exp"); // An editor that loses the focus puts off redrawing its lenses.
  await code.see(".codelens-decoration", "registers");
  await code.goTo(12, 6);
  await code.command("Show or Focus Hover");
  await code.see(".monaco-hover", /weights:\sfloat32\[BM=16,\sBN=8\].*Each thread holds/s);
  await photograph("editor");
  await code.page.keyboard.press("Escape");
  await code.close(".tab:has-text('Kernel IR') .codicon-close", ".tab:has-text('Kernel IR')");
});

step("the IR offers targets for a broken kernel, and follows hidden edits and a new name", async () => {
  const replace = async (line, column, length, text) => {
    await code.goTo(line, column);
    await code.press("Delete", length);
    await code.page.keyboard.insertText(text);
    await code.page.keyboard.press("Escape");
  };
  await replace(12, 18, 3, "nil");
  await showIr();
  await code.see(`${IR} .view-line`, /does\snot\scompile/);
  await chooseIr("sm_80");

  await code.command("Join All Editor Groups");
  await code.click(".tab", "softmax.py");
  await replace(12, 18, 3, "exp");
  await replace(7, 5, 7, "renamed");
  await code.click(".tab", "Kernel IR");
  await code.see(`${IR} .view-line`, /renamed\sfor\ssm_80/);

  await code.page.locator(".tab.active .codicon-close").click();
  await code.see(".tab.active", "softmax.py");
  await revert();
});

step("renaming a parameter reaches its launch, even if another server came later", async () => {
  await code.command("Start the Rival");
  await code.see(".statusbar-item", "rival");
  await enterKernel(7, 35);
  await code.page.keyboard.press("F2");
  await code.page.locator(".rename-box input").fill("ROWS");
  await code.page.keyboard.press("Enter");
  await code.see(".view-line", /6,\sROWS=16/);
  await revert();
});

step("a lens opens the inspector", async () => {
  await code.clickLens("Inspect", ".tab", "Inspect softmax");
  await code.see(".xterm-rows", "tt.program_id");
  await code.close(".tab.active:has-text('Inspect') .codicon-close", ".tab:has-text('Inspect')");
  await code.see(".tab.active", "softmax.py");
});

step("F5 stops at a breakpoint with no launch.json, and steps back", async () => {
  await debugTo(13);
  await code.page.keyboard.press("F10");
  await stoppedAt(14);
  await code.page.locator(".debug-toolbar .codicon-debug-step-back").click();
  await stoppedAt(13);
  await stopDebugging();
});

step("the tile viewer follows a switch of program", async () => {
  await debugTo(13);
  await code.showPanes(["Watch", "Call Stack"], false); // for room: a list has only the rows that are in view
  const variable = await code.see(".debug-variables .monaco-list-row", /^\s*scores/);
  await variable.hover();
  await variable.locator(".codicon-table").click();
  await viewer().locator("td").first().waitFor();
  assert.equal(await viewer().locator("td.masked").count(), 16 * 2);
  assert.equal(await viewer().locator("#expression").inputValue(), "scores");

  await code.click(".statusbar-item", "program (0, 0, 0)");
  await code.page.locator(".quick-input-box input").fill("4");
  await code.see(".quick-input-message", "runs from 0 to 3");
  await code.page.locator(".quick-input-box input").fill("3");
  await code.page.keyboard.press("Enter");
  await code.see(".statusbar-item", "program (3, 0, 0)");
  await viewer()
    .locator("td.masked")
    .nth(12 * 2 + 4 * 8 - 1)
    .waitFor();
  await photograph("editor-debugger");

  await viewer().locator("td").first().click();
  await viewer().locator("#why", { hasText: "x[48, 0]" }).waitFor();
  await code.showPanes(["Call Stack"], true);
  await stopDebugging();
  await code.page.locator("iframe.webview").waitFor({ state: "detached" });
});

step("the Call Stack's header follows each switch of program", async () => {
  await debugTo(13);
  // Events in the wrong order empty the header only about every other time.
  for (const index of [3, 1, 2, 0, 2, 1]) {
    await switchProgram(index);
    await code.see(".call-stack-state-message", `program (${index}, 0, 0)`);
  }
  await stopDebugging();
});

step("a click traces an element of a tensor, or of a slice, and the Call Stack's header follows", async () => {
  await debugTo(13);
  await switchProgram(3);
  await code.command("View Tile");
  await viewer().locator("#summary", { hasText: /./ }).waitFor();
  for (const [expression, traced] of [
    ["scores[2:, 1:]", "x[50, 1]"],
    ["out[...]", "written by program (0, 0, 0)"],
  ]) {
    await (await viewTile(expression)).click();
    await viewer().locator("#why", { hasText: traced }).waitFor();
  }
  await code.see(".statusbar-item", "program (0, 0, 0)");
  await code.see(".call-stack-state-message", "(0, 0, 0)");
  assert.ok(await viewer().locator("#why").isVisible());
  await stopDebugging();
  await code.page.locator("iframe.webview").waitFor({ state: "detached" });
});

step("the Debug lens runs a module with a relative import, to a breakpoint in a helper", async () => {
  await code.open("shared.py");
  await code.goTo(6);
  await setBreakpoint();
  await code.open("doubling.py");
  await code.clickLens("Debug", ".debug-toolbar", "");
  await code.see(".tab.active", "shared.py");
  await stoppedAt(6);
  await stopDebugging();
});

step("a notebook's cell gets diagnostics", async () => {
  await code.open("cells.ipynb");
  await code.see(".notebook-editor .view-line", "arange");
  await code.page.locator(".notebook-editor .squiggly-error").first().waitFor({ state: "attached" });
  await code.click(".notebook-editor .view-line", "arange");
  await code.page.keyboard.press("F8");
  await code.see(".marker-widget", "power of two");
});

step("a wrong interpreter gets one message, which leads to the setting", async () => {
  await code.command("Clear All Notifications");
  await code.command("Open Remote Settings (JSON)");
  await code.page.locator(".monaco-editor[data-uri$='settings.json'] .view-line").first().click();
  await code.page.keyboard.press("Control+a");
  await code.page.keyboard.insertText('{ "tilekit.python": "/no/python" }');
  await code.page.keyboard.press("Control+s");
  await code.see(".notification-list-item-message", "could not run /no/python");
  assert.equal(await code.page.locator(".notification-list-item-message", { hasText: /fail/i }).count(), 0);
  await code.click(".notification-list-item .monaco-button", "Choose Interpreter");
  await code.see(".setting-item-contents", "The Python interpreter that has tilekit");
  await closeWindow();
});
