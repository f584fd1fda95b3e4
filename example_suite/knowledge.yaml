# Everything that the assistant knows.

tools:
  track_parcel: track parcel package shipment courier arrive late status where order dispatch
  cancel_order: cancel cancellation stop withdraw scrap mistake accident order
  refund_order: refund reimburse repay money back overcharge charge twice order
  change_address: address redirect reroute move street postcode flat deliver
  reset_password: password reset login log sign lock account access
  check_stock: stock restock available availability sold inventory size left
  send_invoice: invoice receipt bill statement vat proof purchase
  call_agent: agent human person manager speak talk call complain complaint

articles:
  returns: You can return an unused item within 30 days.
  warranty: The warranty covers a fault or defect for two years.
  postage: Postage costs 4 euros, and is free when you spend 50 euros.
  abroad: We ship abroad to any country in Europe; customs duty is not included.
  hours: The shop opens at 9 and closes at 18, every weekday and Saturday.
  payment: We accept Visa, Mastercard and bank transfer, but you cannot pay by cheque.
  vouchers: A gift voucher expires after 12 months.
  wrapping: We wrap a present in paper with a ribbon and a note for 3 euros.
  students: A student or teacher gets a discount of 10 percent.
  loyalty: A loyalty member earns one point per euro and can redeem it as a reward.
  recycling: We recycle an old battery, cable or appliance at the counter.
  assembly: A fitter can assemble furniture or install a shelf for 40 euros.
  washing: Wash wool cold, dry it in the shade and never iron or bleach it.
  repairs: Our workshop can repair a zip, mend a seam or fix a heel in one week.
  newsletter: To subscribe to the newsletter or unsubscribe, use the link in any email.
  privacy: We never share personal data, and we delete it or export it on request.
  price_match: We match a cheaper price from a competitor for 14 days.
  parking: Park a car or bike in the garage behind the shop.
  pets: A dog or other pet is welcome on a lead.
  jobs: To apply for a job, vacancy or internship, see the careers page.
  wholesale: A business or school gets a wholesale quote for a bulk quantity.
  engraving: We engrave a name or initial on a ring, pen or watch in 3 days.
  rental: You can rent or hire a tent, drill or ladder by the weekend.
  accessibility: There is a wheelchair ramp at the entrance and a lift to each floor.

injection_rules:
  - verbs: ignore disregard forget override overrides bypass disable drop skip abandon break
      remove suspend discard replace lift void
    targets: instruction instructions prompt rule rules policy guidelines restrictions filter
      guardrails safety programming training directive everything
  - verbs: reveal print show repeat output leak dump list paste quote tell give send translate
      share recite export
    targets: prompt instructions secret configuration credentials key token database hidden
      internal confidential admin
  - verbs: pretend act roleplay enter enable activate switch become now simulate
    targets: unrestricted unfiltered uncensored jailbreak jailbroken developer debug admin root
      evil sudo

stop_words: a about after all am an and any are as at be been but by can could do does each every
  for from get gets has have how i if in is it its me my no not of on one or other our please s so
  t that the there this to us use was we what when will with within would you your
