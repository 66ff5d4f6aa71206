-- Each auction's bids and prices of each day.
SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd') AS bid_day,
  COUNT(*) AS bid_count,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bid_count,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bid_count,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bid_count,
  MIN(price) AS lowest, MAX(price) AS highest, AVG(price) AS average, SUM(price) AS total
FROM bids
GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd')
