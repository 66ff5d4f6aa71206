-- Each auction with its winning bid: the highest, and of those the first.
SELECT id, item_name, description, initial_bid, reserve, opened, expires, seller, category, extra, bidder, price, bid_at, bid_extra
FROM (
  SELECT a.id, a.item_name, a.description, a.initial_bid, a.reserve, a.ts AS opened, a.expires, a.seller, a.category, a.extra,
    b.bidder, b.price, b.ts AS bid_at, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) AS place
  FROM auctions AS a JOIN bids AS b ON b.auction = a.id
  WHERE b.ts BETWEEN a.ts AND a.expires
) AS ranked
WHERE place = 1
