-- Every bid, with a label from a table that does not change.
SELECT b.auction, b.bidder, b.price, b.ts, s.label
FROM bids AS b JOIN side_input FOR SYSTEM_TIME AS OF b.pt AS s ON MOD(b.auction, 10000) = s.id
