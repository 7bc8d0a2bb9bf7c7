;; What CLIF means. A scalar is one lane, and `vector.spec` has all that does not work lane by lane.

(model Value (value_of (any Type) (any Node) (fresh 256) (fresh 1)))
(def (value_of ty node all has_run)
  (record (ty ty) (node node)
          (all all)                   ; Its low bits are the value, and the rest are arbitrary.
          (reg (low 64 all))
          (has_run has_run)           ; It is an operand, so computing it did not trap.
          (has_second (fresh 1))      ; Its instruction has a second result.
          (demanded (fresh 64))       ; The bits that anything reads, if it has at most 64.
          (asked (any Extension))))   ; What its users want above it, if it is a load.
(model Inst (record (ty (any Type)) (node (any Node)) (first (any Value)) (second (any Value))))
;; `place` stands for the address and the trap code. The low bits of `data` are the bytes there.
(model Access (record (ty (any Type)) (place (fresh 64)) (data (fresh 256))))
(model StackSlot (fresh 64))
(model Constant (fresh 128))

(def (bits v) (low v.ty v.all))
(def (at v i) (lane (lane_type v.ty) v.all i))
(def (bytes access) (low access.ty access.data))
(def (is_nonzero v) (!= (bits v) 0))
(def (is_zero_or_one v) (and (is_int v.ty) (ult (bits v) 2)))
(def (same_value a b) (and (= a.ty b.ty) (= (bits a) (bits b))))
(def (new_value ty node value) (value_of ty node (extend None 256 value) true))
(def (in_order order ty value)
  (match order (Little value) (Big (each (lane_type ty) ((x value)) (reverse 8 x)))))

;; The bits are those of the value, lane by lane. With `is_open`, a NaN may have the other sign.
(def (matches_lanes new v is_open)
  (for and (i (lane_count v.ty))
    (let ((x (lane (lane_type v.ty) new i)) (y (at v i)))
      (or (= x y) (and is_open (is_nan y) (= (magnitude x) y))))))

(def (has_two_results node)
  (match node
    ((Binary op) (Ternary op)
      (match op
        (UaddOverflow SaddOverflow UsubOverflow SsubOverflow UmulOverflow SmulOverflow
         UaddOverflowCin SaddOverflowCin UsubOverflowBin SsubOverflowBin true)
        (_ false)))
    (_ false)))

(def (is_defined v)
  (and (is_typed v.ty v.node)
       (= v.has_second (has_two_results v.node))
       (match v.node
         ((Int c) (= c (sext 64 (bits v))))
         ((Float c) (= c (zext 64 (bits v))))
         ((Unary op x) (and x.has_run (= (bits v) (meaning v.ty v.node))))
         (_ (= (bits v) (meaning v.ty v.node))))
       (or (= (trap_of v.ty v.node) 0) (not v.has_run))))

;;;; What the verifier and import let through ;;;;

(def (is_typed ty node)
  (match node
    (Int (is_int ty))
    (Float (match ty (F16 F32 F64 true) (_ false)))
    (Quad (= ty F128))
    (StackAddr (= ty I64))
    ((Nullary op) (= op Debugtrap))
    ((Unary op x) (is_typed_unary op ty x.ty))
    ((Binary op x y) (is_typed_binary op ty x.ty y.ty))
    ((Ternary op x y z)
      (and (match op
             (Select SelectSpectreGuard (and (is_integer x.ty) (= z.ty ty)))
             (Bitselect (and (= x.ty ty) (= z.ty ty)))
             (Blendv (and (not (is_double ty)) (= x.ty ty) (= z.ty ty)))
             (Fma (and (has_floats ty) (= x.ty ty) (= z.ty ty)))
             (UaddOverflowCin SaddOverflowCin UsubOverflowBin SsubOverflowBin
               (and (is_int ty) (= x.ty ty) (is_int z.ty)))
             (_ false))
           (= y.ty ty)))
    ((Icmp cc x y) (and (has_ints x.ty) (is_answer ty x.ty) (= x.ty y.ty)))
    ((Fcmp cc x y) (and (has_floats x.ty) (is_answer ty x.ty) (= x.ty y.ty)))
    ((AddOrTrap x y code) (and (is_wide ty) (= x.ty ty) (= y.ty ty) (!= code 0)))
    ((Load order ext access)
      (and (if (= ext None) (= access.ty ty) (and (is_int ty) (is_narrower_int access.ty ty)))
           (has_order order ty)))
    ((Store order x access)
      (and (has_order order x.ty)
           (or (= access.ty x.ty) (and (is_int x.ty) (is_narrower_int access.ty x.ty)))))
    ((Trap code) (!= code 0))
    ((CondTrap op x code) (and (is_integer x.ty) (!= code 0)))
    ((Brif x) (is_integer x.ty))
    ((BrTable x len) (and (= x.ty I32) (ult len 0x100000000)))
    (Vconst Shuffle ExtractLane InsertLane LoadLanes BigCast (is_typed_vector ty node))
    (_ false)))

(def (is_narrower_int a b) (and (is_integer a) (is_integer b) (is_narrower a b)))
(def (is_answer ty compared) (= ty (if (is_vector compared) (as_ints compared) I8)))
(def (has_order order ty) (or (= order Little) (match ty (I128 F16 F128 false) (_ true))))
(def (has_sign ty) (or (has_floats ty) (is_inert ty)))

;; CLIF gives no meaning to a conversion to another number of lanes. The vectorizer makes only these
;; of 256 bits.
(def (converts to from)
  (and (= (is_vector to) (is_vector from)) (= (lane_count to) (lane_count from))
       (= (is_double to) (is_double from))))

(def (is_typed_unary op to from)
  (match op
    (Ineg Iabs Popcnt (and (has_ints to) (= from to)))
    (Bitrev Clz Cls Ctz (and (is_integer to) (= from to)))
    (Bswap (and (is_integer to) (!= to I8) (= from to)))
    (Bnot (= from to))
    (Bmask (and (is_integer to) (is_integer from)))
    (Fneg Fabs (and (has_sign to) (= from to)))
    (Sqrt Ceil Floor Trunc Nearest (and (has_floats to) (= from to)))
    (Uextend Sextend (is_narrower_int from to))
    (Ireduce (is_narrower_int to from))
    (Isplit (and (= to I64) (= from I128)))
    (Bitcast (= (width from) (width to)))
    (Fpromote (match from (F16 (is_float to)) (F32 (= to F64)) (_ false)))
    (Fdemote (and (= from F64) (= to F32)))
    (FcvtToUint FcvtToSint (and (is_float from) (is_int to)))
    (FcvtToUintSat FcvtToSintSat X86Cvtt2dq
      (and (has_floats from) (has_ints to) (!= to I128) (converts to from)))
    (FcvtFromUint FcvtFromSint (and (has_ints from) (has_floats to) (converts to from)))
    (_ (and (is_vector_op op) (is_typed_vector_unary op to from)))))

(def (is_typed_binary op ty first second)
  (match op
    (Ishl Ushr Sshr Rotl Rotr (and (has_ints ty) (= first ty) (is_integer second)))
    (_ (and (match op
              (Iadd Isub Imul Smin Umin Smax Umax (and (has_ints ty) (= first ty)))
              (Umulhi Smulhi (and (has_ints ty) (!= ty I128) (= first ty)))
              (Udiv Sdiv Urem Srem UmulOverflow SmulOverflow (and (is_int ty) (= first ty)))
              (UaddOverflow SaddOverflow UsubOverflow SsubOverflow (and (is_integer ty) (= first ty)))
              (Band Bor Bxor (= first ty))
              (Fadd Fsub Fmul Fdiv Fmin Fmax (and (has_floats ty) (= first ty)))
              (Fcopysign (and (has_sign ty) (= first ty)))
              (Iconcat (and (= ty I128) (= first I64)))
              (_ (and (is_vector_op op) (is_typed_vector_binary op ty first))))
            (= second first)))))

(def (is_vector_op op)
  (match op
    (Splat VanyTrue VallTrue VhighBits ScalarToVector SwidenLow SwidenHigh UwidenLow UwidenHigh Fvdemote
     FvpromoteLow Swizzle X86Pshufb AvgRound UaddSat SaddSat UsubSat SsubSat SqmulRoundSat X86Pmulhrsw
     Snarrow Unarrow Uunarrow IaddPairwise X86Pmaddubsw SaddPairs UaddPairs DotPairs SumDistances
     SmulHalves UmulHalves Truncate PromoteLow PromoteHigh Demote Concat LowHalf HighHalf
      true)
    (_ false)))

;;;; Results ;;;;

;; The first result, if there is no trap.
(def (meaning ty node)
  (match node
    ((Int c) (Float c) (Quad c) (low ty c))
    ((StackAddr slot offset) (+ slot offset))
    ((Unary op x)
      (match op
        (Bitcast (bits x))
        (Bnot (not (bits x)))
        (_ (if (is_vector_op op)
               (vector_unary_meaning op ty x)
               (each (lane_type x.ty) ((a (bits x))) (unary_meaning op (lane_type ty) a))))))
    ((Binary op x y)
      (match op
        (Ishl Ushr Sshr Rotl Rotr (each (lane_type ty) ((a (bits x))) (shift_meaning op a y.reg)))
        (Band Bor Bxor Iconcat (binary_meaning op (bits x) (bits y)))
        (_ (if (is_vector_op op)
               (vector_binary_meaning op ty (bits x) (bits y))
               (each (lane_type ty) ((a (bits x)) (b (bits y))) (binary_meaning op a b))))))
    ((Ternary op x y z)
      (match op
        (Select SelectSpectreGuard (if (is_nonzero x) (bits y) (bits z)))
        (Bitselect (chosen_bits (bits x) (bits y) (bits z)))
        (Blendv Fma
          (each (lane_type ty) ((a (bits x)) (b (bits y)) (c (bits z)))
            (if (= op Fma) (float_fma a b c) (if (top a) b c))))
        (_ (low ty (true_result op (bits x) (bits y) (is_nonzero z))))))
    ((Icmp cc x y) (each (lane_type x.ty) ((a (bits x)) (b (bits y))) (answer ty (compares cc a b))))
    ((Fcmp cc x y)
      (each (lane_type x.ty) ((a (bits x)) (b (bits y))) (answer ty (float_compares cc a b))))
    ((AddOrTrap x y) (+ (bits x) (bits y)))
    ((Load order ext access) (extend ext ty (in_order order access.ty (bytes access))))
    (_ (vector_meaning ty node))))

(def (answer ty holds) (if (is_vector ty) (sext (lane_type ty) holds) (zext 8 holds)))

(def (unary_meaning op ty x)
  (match op
    (Ineg (- 0 x))
    (Iabs (if (top x) (- 0 x) x))
    (Bitrev (reverse 1 x))
    (Bswap (reverse 8 x))
    (Clz (zext ty (zeros_above x)))
    (Cls (zext ty (signs_above x)))
    (Ctz (zext ty (zeros_below x)))
    (Popcnt (zext ty (ones_in x)))
    (Bmask (sext ty (!= x 0)))
    (Uextend (zext ty x))
    (Sextend (sext ty x))
    (Ireduce Isplit (low ty x))
    (Sqrt (fp_sqrt ty x))
    (Fneg (negated x))
    (Fabs (magnitude x))
    (Ceil (fp_ceil ty x))
    (Floor (fp_floor ty x))
    (Trunc (fp_trunc ty x))
    (Nearest (fp_nearest ty x))
    (Fpromote Fdemote (fp_convert ty x))
    (FcvtToUint FcvtToUintSat (saturated Zero ty x))
    (FcvtToSint FcvtToSintSat (saturated Sign ty x))
    (X86Cvtt2dq (sext ty (truncated_or_least 32 x)))
    (FcvtFromUint (int_to_float Zero ty x))
    (FcvtFromSint (int_to_float Sign ty x))))

(def (shift_meaning op x count)
  (match op
    (Ishl (shl x (count_for x count)))
    (Ushr (lshr x (count_for x count)))
    (Sshr (ashr x (count_for x count)))
    (Rotl (rotate_right x (- 0 count)))
    (Rotr (rotate_right x count))))

(def (binary_meaning op x y)
  (match op
    (Iadd UaddOverflow SaddOverflow (+ x y))
    (Isub UsubOverflow SsubOverflow (- x y))
    (Iconcat (concat y x))
    (Imul (* x y))
    (Umulhi (high_half Zero x y))
    (Smulhi (high_half Sign x y))
    (Udiv (quotient Zero x y))
    (Sdiv (quotient Sign x y))
    (Urem (remainder Zero x y))
    (Srem (if (split (= y -1)) (low (width x) 0) (remainder Sign x y)))
    (Smin (if (slt x y) x y))
    (Umin (if (ult x y) x y))
    (Smax (if (slt x y) y x))
    (Umax (if (ult x y) y x))
    (Band (& x y))
    (Bor (| x y))
    (Bxor (^ x y))
    (Fadd (fp_add (width x) x y))
    (Fsub (float_sub x y))
    (Fmul (fp_mul (width x) x y))
    (Fdiv (fp_div (width x) x y))
    (Fmin (float_min x y))
    (Fmax (float_max x y))
    (Fcopysign (with_sign (top y) x))
    (_ (low (width x) (true_result op x y false)))))

;;;; Overflow and traps ;;;;

(def (reading_of op)
  (match op
    (UaddOverflow UaddOverflowCin UsubOverflow UsubOverflowBin UmulOverflow Zero)
    (SaddOverflow SaddOverflowCin SsubOverflow SsubOverflowBin SmulOverflow Sign)))

(def (true_result op x y carry)
  (match op
    (UaddOverflow SaddOverflow UaddOverflowCin SaddOverflowCin (true_sum (reading_of op) x y carry))
    (UsubOverflow SsubOverflow UsubOverflowBin SsubOverflowBin
      (true_difference (reading_of op) x y carry))
    (UmulOverflow SmulOverflow (true_product (reading_of op) x y))))

(def (unsigned_op op) (match op (SaddOverflow UaddOverflow) (SsubOverflow UsubOverflow) (_ op)))

;; The second result.
(def (overflows ty node)
  (match node
    ((Binary op x y)
      (if (= ty I128)
          ;; The low limbs carry into the high ones.
          (let ((carry (slice 64 1 (true_result (unsigned_op op) x.reg y.reg false))))
            (exceeds (reading_of op) 64
                     (true_result op (upper_half (bits x)) (upper_half (bits y)) carry)))
          (exceeds (reading_of op) ty (true_result op (bits x) (bits y) false))))
    ((Ternary op x y z)
      (exceeds (reading_of op) ty (true_result op (bits x) (bits y) (is_nonzero z))))))

(def (never_traps node)
  (match node
    ((Unary op) (match op (FcvtToUint FcvtToSint false) (_ true)))
    ((Binary op) (match op (Udiv Sdiv Urem Srem false) (_ true)))
    (AddOrTrap Trap CondTrap false)
    (_ true)))

;; A fault in memory is not among these: its code is part of the access.
(def (trap_of ty node)
  (match node
    ((Unary op x)
      (match op
        (FcvtToUint (conversion_trap Zero ty (bits x)))
        (FcvtToSint (conversion_trap Sign ty (bits x)))
        (_ (no_trap))))
    ((Binary op x y)
      (match op
        (Udiv Urem Srem (trap_when (= (bits y) 0) ($INTEGER_DIVISION_BY_ZERO)))
        (Sdiv (if (= (bits y) 0)
                  ($INTEGER_DIVISION_BY_ZERO)
                  (trap_when (quotient_overflows (bits x) (bits y)) ($INTEGER_OVERFLOW))))
        (_ (no_trap))))
    ((AddOrTrap x y code) (trap_when (ult (+ (bits x) (bits y)) (bits x)) code))
    ((Trap code) code)
    ((CondTrap op x code)
      (trap_when (match op (Trapz (not (is_nonzero x))) (Trapnz (is_nonzero x))) code))
    (_ (no_trap))))

(def (conversion_trap ext ty x)
  (if (is_nan x)
      ($BAD_CONVERSION_TO_INTEGER)
      (trap_when (exceeds ext ty (integer_part x)) ($INTEGER_OVERFLOW))))
