// Deprecated: use money from @shop/money.
export const dollars = (cents) => "$" + (cents / 100).toFixed(2);
