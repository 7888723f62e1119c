-- The signs of life of the brokers that wait for a lock. A waiter's place lasts as long as its
-- broker's life, so waiting costs one re-check for each broker, however many waiters it has.
-- The field `lives` has an entry for each, the one heard longest ago first. See LIFE.
local function lives_module()
  local LIFE, SIZE = '>c8I6I6I6', 26 -- the instance, and when its life began, was last shown, and ends
  -- An entry that has been over for so long is dropped, even if no re-check sweeps the queue.
  local FORGOTTEN = 60000

  -- When the broker's life ends, was last shown and began, and where its entry is.
  local function life_of(lock, instance)
    local at = string.find(lock.lives, instance, 1, true)
    if not at then return 0, 0, 0 end
    local _, began, shown, ends = struct.unpack(LIFE, lock.lives, at)
    return ends, shown, began, at
  end

  -- Has the life end at `ends`, and returns when it began. If it had run out it begins anew, which
  -- tells the broker that its waiters may have lost their places.
  local function set(lock, instance, ends)
    local ended, _, began, at = life_of(lock, instance)
    local others = at and sub(lock.lives, 1, at - 1) .. sub(lock.lives, at + SIZE) or lock.lives
    if not at or math.max(ended, lock.spared_until) <= now then began = now end
    if others ~= '' and struct.unpack('>I6', others, SIZE - 5) < now - FORGOTTEN then
      others = sub(others, SIZE + 1)
    end
    lock.lives = others .. pack(LIFE, instance, began, now, ends)
    lock.others.lives, lock.touched, lock.expires = lock.lives, true, math.max(lock.expires, ends)
    return began
  end

  return { LIFE = LIFE, SIZE = SIZE, of = life_of, set = set }
end
