-- Each day's bids, bidders and auctions, in all and by range of price.
SELECT DATE_FORMAT(ts, 'yyyy-MM-dd') AS bid_day,
  COUNT(*) AS bid_count,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bid_count,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bid_count,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bid_count,
  COUNT(DISTINCT bidder) AS bidder_count,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidder_count,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidder_count,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidder_count,
  COUNT(DISTINCT auction) AS auction_count,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auction_count,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auction_count,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auction_count
FROM bids
GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd')
