/** A real VS Code to drive: code-server on the loopback address, with the packaged extension, in Chromium. */

import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { chromium } from "playwright-core";

const VSIX = path.join(import.meta.dirname, "..", "tilekit.vsix");
const PATIENCE_MS = 60_000;
const OFFLINE = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const QUIET_SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "terminal.integrated.gpuAcceleration": "off",
  "terminal.integrated.confirmOnKill": "never",
  "git.enabled": false,
  "workbench.reduceMotion": "on",
  "editor.cursorBlinking": "solid",
  "telemetry.telemetryLevel": "off",
};

export function onPath(program) {
  const candidates = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, program));
  const found = candidates.find(existsSync);
  if (!found) {
    throw new Error(`${program} must be on PATH`);
  }
  return found;
}

async function startServer(home, settings) {
  mkdirSync(path.join(home, "User"), { recursive: true });
  writeFileSync(path.join(home, "User", "settings.json"), JSON.stringify({ ...QUIET_SETTINGS, ...settings }));
  writeFileSync(path.join(home, "config.yaml"), "auth: none\nbind-addr: 127.0.0.1:0\n");
  const places = ["--config", path.join(home, "config.yaml"), "--user-data-dir", home];
  places.push("--extensions-dir", path.join(home, "extensions"));
  const env = { ...process.env, EXTENSIONS_GALLERY: "{}", XDG_DATA_HOME: home, XDG_CACHE_HOME: home };
  const install = [...places, "--install-extension", VSIX, "--force"];
  execFileSync(onPath("code-server"), install, { env, timeout: 2 * PATIENCE_MS });
  const options = [...places, "--disable-telemetry", "--disable-update-check"];
  const server = spawn(onPath("code-server"), options, { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  const stop = () => server.exitCode === null && process.kill(-server.pid);
  const deadline = setTimeout(stop, PATIENCE_MS);
  const address = await new Promise((resolve, reject) => {
    server.on("exit", () => reject(new Error("code-server did not start")));
    server.stdout.on("data", (text) => {
      const found = `${text}`.match(/listening on (http:\S+)/);
      if (found) {
        resolve(found[1]);
      }
    });
  }).finally(() => clearTimeout(deadline));
  return { address, stop };
}

export class Workbench {
  /** `home` is a folder for VS Code's own files. Whether this succeeds or not, `stop` must follow. */
  async start(home, folder, settings) {
    this.server = await startServer(home, settings);
    this.browser = await chromium.launch({ executablePath: onPath("chromium"), args: OFFLINE });
    this.page = await this.browser.newPage({ viewport: { width: 1280, height: 720 } });
    this.page.setDefaultTimeout(PATIENCE_MS);
    await this.page.goto(`${this.server.address}?folder=${encodeURIComponent(folder)}`);
    await this.page.locator(".monaco-workbench .statusbar").waitFor();
  }

  async stop() {
    try {
      await this.browser?.close();
    } finally {
      this.server?.stop();
    }
  }

  /** Waits until an element that matches `selector` shows `text`, and gives it. */
  async see(selector, text, timeout = PATIENCE_MS) {
    const element = this.page.locator(selector).filter({ hasText: text, visible: true }).first();
    await element.waitFor({ timeout });
    return element;
  }

  async click(selector, text) {
    await (await this.see(selector, text)).click();
  }

  /** A click on a pane's header toggles it, and VS Code does not update the header of a pane that is folded. */
  async showPanes(titles, isExpanded) {
    for (const title of titles) {
      const header = await this.see(".pane-header", title);
      if ((await header.getAttribute("aria-expanded")) !== `${isExpanded}`) {
        await header.locator(".twisty-container").click();
      }
    }
  }

  async press(key, times) {
    for (let count = 0; count < times; count++) {
      await this.page.keyboard.press(key);
    }
  }

  /** Until `selector` shows `text`: lenses are redrawn after each analysis, and a click meanwhile is lost. */
  clickLens(title, selector, text) {
    return this.retried(PATIENCE_MS / 4, async (timeout) => {
      await this.click(".codelens-decoration a", new RegExp(`^${title}$`));
      await this.see(selector, text, timeout);
    });
  }

  /** Until `selector` is gone: on a slow machine `clickLens` may have opened two. */
  close(button, selector) {
    return this.retried(PATIENCE_MS / 16, async (timeout) => {
      const open = this.page.locator(selector).filter({ visible: true }).first();
      if (await open.isVisible()) {
        await this.page.locator(button).first().click({ timeout });
        await open.waitFor({ state: "hidden", timeout });
      }
    });
  }

  /** VS Code drops the request if it meanwhile asks for the light bulb's actions. */
  openQuickFixes(text) {
    return this.retried(PATIENCE_MS / 16, async (timeout) => {
      await this.page.keyboard.press("Control+.");
      await this.see(".action-widget .monaco-list-row", text, timeout);
    });
  }

  /** Each attempt gets twice as long as the last, so that a slow machine passes and a fast one does not wait. */
  async retried(timeout, attempt) {
    try {
      await attempt(timeout);
    } catch (error) {
      if (2 * timeout >= PATIENCE_MS) {
        throw error;
      }
      await this.page.keyboard.press("Escape");
      await this.retried(2 * timeout, attempt);
    }
  }

  /** Tries again, because an open list does not gain the commands of extensions that load after it. */
  quickOpen(typed, text) {
    const row = this.page.locator(".quick-input-list .monaco-list-row").filter({ hasText: text, visible: true });
    return this.retried(PATIENCE_MS / 32, async (timeout) => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(typed, { timeout });
      await row.first().waitFor({ timeout });
      await row.first().click();
    });
  }

  command(title) {
    return this.quickOpen(`>${title}`, title);
  }

  async open(file) {
    await this.quickOpen(file, file);
    await this.see(".tab.active", file);
    await this.see(`.monaco-editor[data-uri*='${file}'] .view-line`, ""); // The tab comes before the text.
  }

  goTo(line, column = 1) {
    return this.quickOpen(`:${line}:${column}`, `line ${line}`);
  }
}
