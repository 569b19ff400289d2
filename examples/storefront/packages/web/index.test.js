import assert from "node:assert";
import test from "node:test";
import { offer } from "./index.js";

test("offer", () => assert.equal(offer(250), "Tea for $2.50"));
