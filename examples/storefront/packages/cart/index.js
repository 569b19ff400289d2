import { dollars } from "@shop/format";

export const total = (prices) => dollars(prices.reduce((sum, cents) => sum + cents, 0));
