-- The bids in one category, each with its auction.
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.ts AS bid_at, b.extra AS bid_extra,
  a.item_name, a.description, a.initial_bid, a.reserve, a.ts AS opened, a.expires, a.seller, a.category, a.extra
FROM bids AS b JOIN auctions AS a ON b.auction = a.id
WHERE a.category = 10
