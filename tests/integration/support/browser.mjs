// Drives one headless Chromium for browser.py. A line in is a call, and a line out its result.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(import.meta.url)("playwright-core");

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
let page, requests, complaints, pending;

const own = {
  async open(url, options) {
    await own.close();
    page = await browser.newPage(options);
    requests = [];
    complaints = [];
    pending = new Set();
    page.on("request", (request) => {
      requests.push(request.url());
      pending.add(request);
    });
    page.on("requestfinished", (request) => pending.delete(request));
    page.on("requestfailed", (request) => pending.delete(request));
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("console", (message) => {
      if (!message.text().startsWith("Failed to load resource")) complaints.push(message.text());
    });
    await page.clock.install();
    await page.goto(url);
  },
  close: () => page?.close(),
  seen: () => ({ requests, complaints }),
  key: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  // A jump of the clock would time a request out.
  hurry: () => pending.size === 0 && page.clock.fastForward(15000),
  jump: (milliseconds) => page.clock.fastForward(milliseconds),
  texts: (selector) => page.locator(selector).allInnerTexts(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  try {
    const value = await (own[name] ? own[name](...args) : page[name](...args));
    console.log(JSON.stringify({ value: Buffer.isBuffer(value) ? null : value }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
await browser.close();
