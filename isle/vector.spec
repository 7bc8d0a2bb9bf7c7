;; What CLIF means where lanes move or change their width. `clif.spec` has what works lane by lane.

(model Bytes (fresh 128))

;; A constant in a vector of any size. One of 256 bits has it twice.
(def (filled_with ty c) (low ty (concat c c)))
(def (in_every_lane lane_ty x) (for concat (i (/ 128 (width lane_ty))) (low lane_ty x)))
(def (is_constant_vector v c)
  (and (match v.node (Vconst true) ((Unary op) (or (= op Splat) (= op ScalarToVector))) (_ false))
       (is_vector v.ty) (= (bits v) (filled_with v.ty c))))
;; Byte i of a mask names the byte at its own place, in the lane that its neighbours name.
(def (is_in_lane size mask i)
  (let ((place (- i (* (/ i size) size))) (rest (- 8 (if (= size 1) 0 (if (= size 2) 1 (if (= size 4) 2 3))))))
    (and (= (& (lane 8 mask i) (- size 1)) place)
         (= (slice (- 8 rest) rest (lane 8 mask i)) (slice (- 8 rest) rest (lane 8 mask (- i place)))))))
(def (is_mask v) (for and (i (lane_count v.ty)) (= (at v i) (sext (lane_type v.ty) (top (at v i))))))

;;;; What the verifier lets through ;;;;

(def (lane_bits ty) (width (lane_type ty)))
(def (as_ints ty) (ints (lane_bits ty) (lane_count ty)))
(def (halved ty) (ints (/ (lane_bits ty) 2) (* (lane_count ty) 2)))
(def (is_short ty) (and (is_vector ty) (not (is_double ty))))
(def (widens_to to from) (and (is_int_vector to) (= from (halved to)) (is_int_vector from)))

(def (is_typed_vector ty node)
  (match node
    (Vconst (is_vector ty))
    ((Shuffle x y mask)
      (and (= ty I8X16) (= x.ty ty) (= y.ty ty) (= (& mask (in_every_lane I8 0xe0)) 0)))
    ((ExtractLane x k) (and (is_short x.ty) (= ty (lane_type x.ty)) (ult k (lane_count x.ty))))
    ((InsertLane x y k)
      (and (is_short ty) (= x.ty ty) (= y.ty (lane_type ty)) (ult k (lane_count ty))))
    ((LoadLanes order ext access)
      (and (!= ext None) (is_int_vector ty) (ule 128 (width ty)) (!= (lane_type ty) I8)
           (or (= access.ty (ints (/ (lane_bits ty) 2) (lane_count ty)))
               (= access.ty (ints (/ (lane_bits ty) 4) (lane_count ty))))))
    ((BigCast x)
      (and (not (is_double ty)) (= (width x.ty) (width ty)) (!= (lane_count x.ty) (lane_count ty))))
    (_ false)))

(def (is_typed_vector_unary op to from)
  (match op
    (Splat (and (is_vector to) (= from (lane_type to))))
    (ScalarToVector (and (is_short to) (= from (lane_type to))))
    (VanyTrue VallTrue (and (= to I8) (is_short from)))
    (VhighBits (and (is_int to) (is_short from)))
    (SwidenLow SwidenHigh UwidenLow UwidenHigh (widens_to to from))
    (Fvdemote (and (= to F32X4) (= from F64X2)))
    (FvpromoteLow (and (= to F64X2) (= from F32X4)))
    (SaddPairs UaddPairs (and (widens_to to from) (ule 128 (width to))))
    (PromoteLow PromoteHigh (match to (F64X2 (= from F32X4)) (F64X4 (= from F32X8)) (_ false)))
    (LowHalf HighHalf (and (is_double from) (= to (half_of from))))
    (_ false)))

(def (half_of ty)
  (if (is_int_vector ty)
      (ints (lane_bits ty) (/ (lane_count ty) 2))
      (floats (lane_bits ty) (/ (lane_count ty) 2))))

(def (is_typed_vector_binary op to from)
  (match op
    (AvgRound UaddSat SaddSat UsubSat SsubSat (and (is_int_vector to) (= from to)))
    (SqmulRoundSat X86Pmulhrsw (match to (I16X4 I16X8 I32X4 (= from to)) (_ false)))
    (Swizzle (match to (I8X16 I8X32 (= from to)) (_ false)))
    (X86Pshufb (and (= to I8X16) (= from to)))
    (Snarrow Unarrow (and (widens_to from to) (!= to I32X8)))
    (Uunarrow (and (widens_to from to) (is_short to)))
    (IaddPairwise (and (is_int_vector to) (is_short to) (!= to I64X2) (= from to)))
    (X86Pmaddubsw (and (= to I16X8) (= from I8X16)))
    (Truncate (and (widens_to from to) (ule 128 (width to))))
    (DotPairs (match to (I32X4 I32X8 (= from (halved to))) (_ false)))
    (SumDistances (match to (I64X2 (= from I8X16)) (I64X4 (= from I8X32)) (_ false)))
    (SmulHalves UmulHalves (match to (I64X2 I64X4 (= from to)) (_ false)))
    (Demote (and (= to F32X4) (= from F64X2)))
    (Concat (and (is_double to) (= from (half_of to))))
    (_ false)))

;;;; Arithmetic that vectors have, and their instructions ;;;;

;; An integer, read as the first extension says, as the nearest of so many bits of the second kind.
(def (clamped from to size x)
  (let ((wide (extend from (+ (width x) 1) x)))
    (if (exceeds to size wide)
        (if (top wide) (least_of to size) (not (least_of to size)))
        (low size x))))
(def (saturating_sum ext x y) (clamped Sign ext (width x) (true_sum ext x y false)))
(def (saturating_difference ext x y) (clamped Sign ext (width x) (true_difference ext x y false)))
(def (average x y) (slice 1 (width x) (true_sum Zero x y true)))
(def (distance ext x y)
  (let ((is_less (match ext (Zero (ult x y)) (Sign (slt x y)))))
    (- (if is_less y x) (if is_less x y))))
(def (long_product ext x y) (* (twice_as_wide ext x) (twice_as_wide ext y)))
(def (twice_as_wide ext x) (extend ext (* 2 (width x)) x))

;; The product of two fractions, rounded, with one bit more than they have.
(def (rounded_product x y)
  (let ((n (width x)) (product (long_product Sign x y)))
    (+ (slice (- n 1) (+ n 1) product) (zext (+ n 1) (slice (- n 2) 1 product)))))

(def (widened_lanes ext size lane_ty v) (each lane_ty ((x v)) (extend ext size x)))
(def (narrowed_lanes from to size v) (each (* 2 size) ((x v)) (clamped from to size x)))

;; These take a lane, and add up its parts.
(def (sum_of_halves ext x) (+ (twice_as_wide ext (lower_half x)) (twice_as_wide ext (upper_half x))))
(def (dot_of_halves x y)
  (+ (long_product Sign (lower_half x) (lower_half y))
     (long_product Sign (upper_half x) (upper_half y))))
(def (byte_product x_ext y_ext x y i)
  (* (extend x_ext 16 (lane 8 x i)) (extend y_ext 16 (lane 8 y i))))
(def (dot_of_bytes x_ext y_ext x y)
  (let ((ext (if (= x_ext y_ext) x_ext Sign)))
    (for + (i 4) (extend ext 32 (byte_product x_ext y_ext x y i)))))
(def (saturating_dot unsigned signed)
  (saturating_sum Sign (byte_product Zero Sign unsigned signed 0)
                       (byte_product Zero Sign unsigned signed 1)))
(def (sum_of_distances x y)
  (zext 64 (for + (i 8) (zext 16 (distance Zero (lane 8 x i) (lane 8 y i))))))

(def (pairwise_sums size x y)
  (each (* 2 size) ((pair (concat y x))) (+ (lower_half pair) (upper_half pair))))
(def (top_bits lane_ty v) (each lane_ty ((x v)) (top x)))
(def (with_lane v x k)
  (for concat (i (/ (width v) (width x))) (if (= k i) x (lane (width x) v i))))

;; An index past the table gives zero.
(def (looked_up table indices)
  (each 8 ((k indices)) (if (ult k (/ (width table) 8)) (lane 8 table k) (low 8 0))))
;; Only a negative one does.
(def (shuffled_bytes table indices) (each 8 ((k indices)) (if (top k) (low 8 0) (lane 8 table k))))

;; NaN and whatever does not fit give the least integer.
(def (truncated_or_least size x)
  (if (or (is_nan x) (exceeds Sign size (integer_part x))) (top_only size) (low size (integer_part x))))

;;;; Results ;;;;

(def (vector_meaning ty node)
  (match node
    ((Vconst c) (filled_with ty c))
    ((Shuffle x y mask) (each 8 ((k mask)) (lane 8 (concat (bits y) (bits x)) k)))
    ((ExtractLane x k) (lane ty (bits x) k))
    ((InsertLane x y k) (with_lane (bits x) (bits y) k))
    ((LoadLanes order ext access)
      (widened_lanes ext (lane_type ty) (lane_type access.ty)
                     (in_order order access.ty (bytes access))))
    ((BigCast x) (in_order Big ty (in_order Big x.ty (bits x))))))

(def (vector_unary_meaning op ty v)
  (let ((size (lane_bits ty)) (from (lane_type v.ty)) (x (bits v)))
    (match op
      (Splat (for concat (i (lane_count ty)) x))
      (ScalarToVector (zext ty x))
      (VanyTrue (zext 8 (!= x 0)))
      (VallTrue (zext 8 (for and (i (lane_count v.ty)) (!= (at v i) 0))))
      (VhighBits (zext ty (top_bits from x)))
      (SwidenLow (widened_lanes Sign size from (lower_half x)))
      (SwidenHigh (widened_lanes Sign size from (upper_half x)))
      (UwidenLow (widened_lanes Zero size from (lower_half x)))
      (UwidenHigh (widened_lanes Zero size from (upper_half x)))
      (Fvdemote (zext 128 (converted_lanes 64 x)))
      (FvpromoteLow PromoteLow (converted_lanes 32 (lower_half x)))
      (PromoteHigh (converted_lanes 32 (upper_half x)))
      (SaddPairs (each size ((a x)) (sum_of_halves Sign a)))
      (UaddPairs (each size ((a x)) (sum_of_halves Zero a)))
      (LowHalf (lower_half x))
      (HighHalf (upper_half x)))))

;; From f32 to f64, or back.
(def (converted_lanes from v) (each from ((x v)) (fp_convert (- 96 from) x)))

(def (vector_binary_meaning op ty x y)
  (let ((size (lane_bits ty)))
    (match op
      (Swizzle (each 128 ((a x) (b y)) (looked_up a b)))
      (X86Pshufb (shuffled_bytes x y))
      (Snarrow (concat (narrowed_lanes Sign Sign size y) (narrowed_lanes Sign Sign size x)))
      (Unarrow (concat (narrowed_lanes Sign Zero size y) (narrowed_lanes Sign Zero size x)))
      (Uunarrow (concat (narrowed_lanes Zero Zero size y) (narrowed_lanes Zero Zero size x)))
      (Truncate (concat (each (* 2 size) ((b y)) (low size b)) (each (* 2 size) ((a x)) (low size a))))
      (IaddPairwise (pairwise_sums size x y))
      (Demote (concat (converted_lanes 64 y) (converted_lanes 64 x)))
      (Concat (concat y x))
      (_ (each size ((a x) (b y))
           (match op
             (AvgRound (average a b))
             (UaddSat (saturating_sum Zero a b))
             (SaddSat (saturating_sum Sign a b))
             (UsubSat (saturating_difference Zero a b))
             (SsubSat (saturating_difference Sign a b))
             (SqmulRoundSat (clamped Sign Sign size (rounded_product a b)))
             (X86Pmulhrsw (low size (rounded_product a b)))
             (X86Pmaddubsw (saturating_dot b a))
             (DotPairs (dot_of_halves a b))
             (SumDistances (sum_of_distances a b))
             (SmulHalves (long_product Sign (lower_half a) (lower_half b)))
             (UmulHalves (long_product Zero (lower_half a) (lower_half b)))))))))
