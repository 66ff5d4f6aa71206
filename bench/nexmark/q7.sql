-- The highest bids of each ten seconds.
SELECT b.auction, b.price, b.bidder, b.ts, b.extra
FROM bids AS b
JOIN (
  SELECT window_end AS closed, MAX(price) AS price
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end
) AS highest ON b.price = highest.price
WHERE b.ts >= highest.closed - INTERVAL '10' SECOND AND b.ts < highest.closed
